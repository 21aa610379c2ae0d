"""Where a build's records go, and whether a stored tree is reused, continued or begun anew."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from disco_dist.building.built import Built, check_stored, open_stored
from disco_dist.building.plan import Plan
from disco_dist.errors import DamagedError, StoreError, logger
from disco_dist.execution.runner import Runner
from disco_dist.options import Settings
from disco_dist.projection import store_map
from disco_dist.storage import tree_store
from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive
from disco_dist.storage.records import Records
from disco_dist.storage.scratch import Scratch
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.storage.tree_store import Manifest

OF_THE_INPUT = "columns", "variables", "row_order", "origins"  # which the same points may have otherwise


@dataclass
class TemporaryTree:
    records: Records

    def begin(self, wanted: Manifest, plan: Plan, runner: Runner) -> Built:
        """The tree as far as it is built already."""
        return Built.begun(self.records, wanted, plan)

    def finish(self, built: Built, runner: Runner) -> Built:
        return built

    def start_over(self, damage: DamagedError) -> None:
        raise damage


@dataclass
class StoredTree:
    """A build into the user's store, whose lock the caller holds."""

    location: Location
    overwrite: bool
    asked_method: str
    _earlier_is_used: bool = False
    _earlier_is_damaged: bool = False

    def begin(self, wanted: Manifest, plan: Plan, runner: Runner) -> Built:
        location = self.location
        earlier = Manifest() if self._earlier_is_damaged else tree_store.read_manifest(location) or Manifest()
        difference = _difference(earlier, wanted, self.asked_method)
        if earlier.complete and difference and not self.overwrite:
            raise StoreError(
                f"{location} holds a tree built {difference}; use another store, or rebuild this one with "
                "overwrite=True (--overwrite)."
            )
        self._earlier_is_used = not difference and (earlier.complete or _can_continue(earlier, wanted, plan))
        if not self._earlier_is_used:
            (tree_store.write_manifest if earlier.build.get("is_empty") else tree_store.restart)(location, wanted)
            return Built.begun(StoredRecords(location, wanted.build["id"], is_new=True), wanted, plan)
        described = replace(earlier, **{name: getattr(wanted, name) for name in OF_THE_INPUT})
        if not earlier.complete:
            logger.info("Continuing the unfinished tree in %s", location)
            return Built.begun(StoredRecords(location, earlier.build["id"]), described, plan)
        built = open_stored(location)
        if self.overwrite:  # damage that showed only while scoring would fail every run, and never be mended
            check_stored(built, location, runner)
        logger.info("Reusing the tree in %s", location)
        return replace(built, manifest=described)

    def finish(self, built: Built, runner: Runner) -> Built:
        if built.whole is not None:
            built.whole.write(built.blocks.records, tree_store.DENDROGRAM)
        if self._earlier_is_used:  # the stages that were left need not have read it all
            check_stored(built, self.location, runner)
        manifest = replace(built.manifest, map=store_map(built.blocks, built.manifest.shape[0], built.pieces, runner))
        return replace(built, manifest=tree_store.seal(self.location, manifest))

    def start_over(self, damage: DamagedError) -> None:
        """Discard an earlier run's damaged work. Raises if the damage is new, or the tree may not be replaced."""
        if not self._earlier_is_used:
            raise damage
        earlier = tree_store.read_manifest(self.location) or Manifest()
        _give_up(damage, is_kept=earlier.complete and not self.overwrite)
        self._earlier_is_damaged = True


@contextmanager
def claimed(location: Location, overwrite: bool) -> Iterator[Scratch]:
    """Lock a tree store, and yield a folder inside it for staging input."""
    with suppress(DamagedError):
        tree_store.read_manifest(location)  # before the lock, which would leave a file in someone else's folder
    with exclusive(location):
        try:
            is_empty = (earlier := tree_store.read_manifest(location)) is None
        except DamagedError as error:
            _give_up(error, is_kept=tree_store.was_finished(location) and not overwrite)
            earlier, is_empty = None, False
        if earlier is None:
            tree_store.write_manifest(location, Manifest(build={"is_empty": is_empty}))
        if not is_empty:
            remove(location / tree_store.STAGING)
        with Scratch(location / tree_store.STAGING) as staging:
            yield staging


def _give_up(damage: DamagedError, is_kept: bool) -> None:
    """A finished tree is not rebuilt unasked."""
    if is_kept:
        raise DamagedError(f"{damage} Rebuild it with overwrite=True (--overwrite).") from damage
    logger.warning("%s Building it anew.", damage)


def _difference(earlier: Manifest, wanted: Manifest, asked_method: str) -> str:
    if earlier.fingerprint != wanted.fingerprint:
        return "from other points"
    # The scan has already applied nan_policy, and an exact tree has no seed.
    names = ["min_points", "metric", "standardize", "pca", "smooth"]
    is_as_asked = earlier.complete and earlier.settings["method"] == asked_method.replace("auto", "exact")
    names += [] if is_as_asked else ["method"]
    names += ["random_state"] if earlier.settings["method"] == "approximate" else []
    settings = asdict(Settings(**earlier.settings))  # with those that its release did not have
    changed, tolerance = [name for name in names if settings[name] != wanted.settings[name]], settings["tolerance"]
    if not changed and earlier.lacks_tolerance:
        return "by the approximate method of release 0.1, whose edges may be wrong"
    if not changed and earlier.settings["method"] == "approximate" and tolerance > wanted.settings["tolerance"]:
        return f"with tolerance={tolerance!r}"
    return f"with {changed[0]}={settings[changed[0]]!r}" if changed else ""


def _can_continue(earlier: Manifest, wanted: Manifest, plan: Plan) -> bool:
    """Whether an unfinished tree is of use. The cluster may have changed size, so any blocks that fit will do."""
    is_alike = all(earlier.build.get(name) == wanted.build[name] for name in ("version", "reduction"))
    return bool(is_alike and earlier.build["layout"]["block_size"] <= plan.largest_block)
