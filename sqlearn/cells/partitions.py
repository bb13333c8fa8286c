"""The cells to ask an oracle about."""

from oracles.interface import Oracle, Partition, UnanswerableQuery

DEFAULT_CELLS = 16
MAX_CELLS = 8192


def visible_coordinates(oracle: Oracle) -> list[int]:
    if seen := [i for i in range(oracle.dimension) if oracle.can_see((i,))]:
        return seen
    raise UnanswerableQuery("This oracle shows no coordinate, so there is nothing to learn from.")


def coordinate_partitions(oracle: Oracle, cells: int = DEFAULT_CELLS) -> list[Partition]:
    """For each visible coordinate, its published cells, or else equally likely ones."""
    partitions = []
    for coordinate in visible_coordinates(oracle):
        edges = oracle.edges(coordinate)
        if edges is None:
            edges = oracle.inputs.quantile_edges(coordinate, cells)
        partitions.append(Partition((coordinate,), [edges]))
    return partitions
