from numpy.typing import NDArray

def flood_ranks(order: NDArray, ranks: NDArray, steps: NDArray, below: NDArray) -> None: ...
def join_ties(
    order: NDArray, rises: NDArray, below: NDArray, node_of: NDArray, parents: NDArray, seeds: NDArray
) -> int: ...

class GraphBuilder:
    count: int
    work: int
    def __init__(
        self, levels: NDArray, order: NDArray, steps: NDArray, node_of: NDArray, seeds: NDArray, starts: NDArray
    ) -> None: ...
    def run(self, children: NDArray, budget: int) -> bool: ...
