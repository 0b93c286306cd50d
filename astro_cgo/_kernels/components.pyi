from numpy.typing import NDArray

def flood_ranks(order: NDArray, unqueued: NDArray, neighbours: NDArray, parent_rank: NDArray) -> None: ...
def join_ties(
    order: NDArray, rises: NDArray, parent_rank: NDArray, node_of: NDArray, parents: NDArray, seeds: NDArray
) -> int: ...

class GraphBuilder:
    count: int
    visits: int
    def __init__(
        self, levels: NDArray, order: NDArray, neighbours: NDArray, node_of: NDArray, seeds: NDArray, starts: NDArray
    ) -> None: ...
    def run(self, children: NDArray, max_visits: int) -> bool: ...
