"""A tree as far as it is built, and opening a stored one."""

import logging
from dataclasses import dataclass
from itertools import accumulate

from disco_dist.building.blocks import Blocks
from disco_dist.building.pieces import Piece, Pieces
from disco_dist.building.plan import Plan, stored_search
from disco_dist.building.search.interface import Search
from disco_dist.geometry import Geometry
from disco_dist.settings import Settings
from disco_dist.storage import tree_store
from disco_dist.storage.location import Location
from disco_dist.storage.records import Records, StoredRecords
from disco_dist.storage.tree_store import DENDROGRAM, Manifest

logger = logging.getLogger("disco_dist")


@dataclass(frozen=True)
class Built:
    search: Search
    manifest: Manifest
    whole: Piece | None = None  # None if the dendrogram is in pieces, or not yet built
    narrower: tuple["Built", ...] = ()  # for the smaller min_points that were asked for

    @property
    def blocks(self) -> Blocks:
        return self.search.blocks

    @property
    def pieces(self) -> Pieces | None:
        return None if self.manifest.pieces is None else Pieces(**self.manifest.pieces)

    @classmethod
    def begun(cls, records: Records, manifest: Manifest, plan: Plan) -> "Built":
        return cls(plan.search(_blocks(records, manifest), plan.list_width, plan.resources.threads), manifest)


def open_stored(location: Location) -> Built:
    manifest = tree_store.verified_manifest(location)
    if manifest.lacks_tolerance:
        logger.warning("%s is an approximate tree of release 0.1, whose edges may be wrong; build it anew.", location)
    blocks = _blocks(StoredRecords(location, manifest.build["id"]), manifest)
    search = stored_search(blocks)
    return Built(search, manifest, None if manifest.pieces else Piece.read(blocks.records, DENDROGRAM))


def _blocks(records: Records, manifest: Manifest) -> Blocks:
    settings = Settings(**manifest.settings)
    geometry = Geometry(settings.metric, manifest.exponent)
    starts = (0, *accumulate(manifest.block_sizes))
    return Blocks(
        records,
        settings,
        geometry,
        geometry.dimensions(settings.pca or manifest.shape[1]),
        starts,
        manifest.effort,
        manifest.sparse,
    )
