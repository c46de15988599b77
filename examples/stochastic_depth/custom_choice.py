"""Your own stochastic depth: a subclass decides what runs, and what tests are scaled by.

    ./build/tools/caffe python examples/stochastic_depth/custom_choice.py SOLVER [ITERATIONS]

Here every iteration drops exactly one block, each in its turn.
"""

import sys

import caffe


class OneAtATime(caffe.Net):
    def choose_layers_stochdep(self) -> None:
        # The solver sets stochdep_iteration. For a choice that is not a set of whole blocks, fill
        # layers_chosen, bottom_vecs_stochdep and top_vecs_stochdep yourself.
        super().choose_layers_stochdep(dropped=[self.stochdep_iteration % len(self.blocks)])

    def init_test_scaling(self) -> None:
        self.test_scaling_stochdep = [1.0] * len(self.layers)
        for block in self.blocks:
            for branch in block.scaled_branches:
                last_layer, _top = branch.end
                self.test_scaling_stochdep[last_layer] = 1 - 1 / len(self.blocks)


solver = caffe.get_solver(sys.argv[1], stochastic_depth=True, net_class=OneAtATime)
for _ in range(int(sys.argv[2]) if len(sys.argv) > 2 else 10):
    solver.step(1)
    net = solver.net
    skipped = [block.name for block in net.blocks if block.layers[0] not in net.layers_chosen]
    print(f"iteration {solver.iter - 1} ran without {skipped[0]}: loss {solver.smoothed_loss:.3f}")
solver.snapshot()
