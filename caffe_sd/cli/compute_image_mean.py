"""compute_image_mean."""

import itertools
from argparse import Namespace
from functools import partial

import numpy as np
from tqdm import tqdm

from caffe_sd.cli import flags
from caffe_sd.data.databases import Database
from caffe_sd.data.stream import decode_record, is_decoded_image, stream_in_threads
from caffe_sd.errors import CaffeError
from caffe_sd.logs import logger
from caffe_sd.proto.binary import describe, write_blob

# So many bytes can be summed in 16 bits, which is the fastest way to add them.
_BYTES_A_SUM = 257


def add_arguments(parser: flags.Parser, name: str) -> None:
    parser.add_argument("database", help="a database of Datums of one size")
    parser.add_argument("output", nargs="?", help="the .binaryproto to write")
    flags.add_backend(parser)


def run(args: Namespace) -> None:
    database = Database(args.database, args.backend)
    decode, records = partial(decode_record, database, None), iter(database)
    first = next(map(decode, records), None)
    if first is None:
        raise CaffeError(f"the database {args.database} is empty")
    total, count = first[0].astype(float), 1
    samples = (
        stream_in_threads(decode, records) if is_decoded_image(first) else map(decode, records)
    )
    images = (pixels for pixels, _ in tqdm(samples, unit=" images", disable=None, initial=1))
    while True:
        part = np.zeros_like(first[0], np.uint16 if first[0].dtype == np.uint8 else float)
        before = count
        for pixels in itertools.islice(images, _BYTES_A_SUM):
            count += 1
            if pixels.shape != part.shape or pixels.dtype != first[0].dtype:
                raise CaffeError(
                    f"{args.database}: record {count} is {pixels.dtype} {describe(pixels.shape)}, "
                    f"but the first is {first[0].dtype} {describe(part.shape)}",
                )
            part += pixels
        if count == before:
            break
        total += part
    logger.info("Processed %d files.", count)
    if args.output:
        logger.info("Write to %s", args.output)
        write_blob(args.output, total[None] / count)
    logger.info("Number of channels: %d", len(total))
    for channel, plane in enumerate(total):
        logger.info("mean_value channel [%d]: %g", channel, plane.mean() / count)
