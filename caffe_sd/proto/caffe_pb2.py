"""Every message and enum of caffe.proto, under the names that protoc would give them."""

import copyreg
from typing import Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from caffe_sd.proto.schema import POOL, message_class

DESCRIPTOR = POOL.FindFileByName("caffe.proto")


def _reduce(message: Any) -> tuple[Any, ...]:
    # protobuf's own would look a nested message up in the default pool.
    return type(message), (), message.__getstate__()


def _publish(descriptor: Any, qualified_name: str) -> Any:
    cls = message_class(descriptor.full_name)
    # Pickle finds a class by these two.
    cls.__module__, cls.__qualname__ = __name__, qualified_name
    copyreg.pickle(cls, _reduce)
    for name, nested in descriptor.nested_types_by_name.items():
        setattr(cls, name, _publish(nested, f"{qualified_name}.{name}"))
    return cls


for _name, _message in DESCRIPTOR.message_types_by_name.items():
    globals()[_name] = _publish(_message, _name)
for _name, _enum in DESCRIPTOR.enum_types_by_name.items():
    globals()[_name] = EnumTypeWrapper(_enum)
    globals().update({value.name: value.number for value in _enum.values})
