"""Attributes changes to the user or the agent by their ctime, because the two share a uid."""

import math
import time
from itertools import pairwise

from msgspec.structs import replace

from clide.ipc.sidecar_config import SidecarConfig, is_box_running
from clide.lib.checkpoints import undo_lock
from clide.lib.workspace.tree import Tree
from clide.sidecar.gitwatch.store import TrustedInterval, WatcherStore


class AuthorshipTracker:
    def __init__(self, tree: Tree, store: WatcherStore, writable_since: float = 0) -> None:
        """`writable_since` is when the agent first got `tree`, if not at the box's first start."""
        self._tree, self._store = tree, store
        if store.is_new:
            config = SidecarConfig.read_current()
            end_time = writable_since or config.previous_start or config.box_started
            self._set_interval(TrustedInterval(0, 0, start_time=0, end_time=end_time))

    def get_trusted_interval(self) -> TrustedInterval | None:
        interval = self._store.state.trusted_interval
        if not interval or interval.end_time is not None:
            return interval
        config, undo_time = (
            SidecarConfig.read_current(),
            undo_lock.get_last_lock_time(self._store.directory),
        )
        end_times = [undo_time] * (undo_time != interval.undo_time)
        if config.box_started != interval.box_start_time:
            # An intermediate run of the box would not have been monitored.
            end_times.append(
                config.box_started
                if config.previous_start == interval.box_start_time
                else interval.start_time
            )
        if end_times:
            self._set_interval(replace(interval, end_time=min(end_times)))
        return self._store.state.trusted_interval

    def propose_trusted_interval(self) -> TrustedInterval | None:
        """Return the interval that may begin when a full scan that starts now has completed."""
        store_directory = self._store.directory
        interval = TrustedInterval(
            SidecarConfig.read_current().box_started,
            undo_lock.get_last_lock_time(store_directory),
            time.time(),
        )
        return None if is_box_running() or undo_lock.is_lock_held(store_directory) else interval

    def begin_trusted_interval(self, interval: TrustedInterval) -> None:
        self._set_interval(interval)

    def end_trusted_interval(self) -> None:
        self._set_interval(None)

    def is_user_change(self, path: str, ctime: float = 0) -> bool:
        """Call after reading the file. If it is absent, pass no `ctime`: its parent's is used."""
        if not self._store.state.trusted_interval:
            return False
        components = path.split("/")
        parent_stats = (
            self._tree.get_status("/".join(components[:depth])) for depth in range(len(components))
        )
        parent_ctimes = [parent_stat.st_ctime for parent_stat in parent_stats if parent_stat]
        if not (interval := self.get_trusted_interval()):
            return False
        end_time, ctime = interval.end_time or math.inf, ctime or parent_ctimes[-1]
        if ctime >= end_time:
            return False
        if ctime < interval.start_time:
            # The agent may have written it in an earlier run, and moved it here in this run.
            return max(parent_ctimes) < end_time
        # Moving a directory updates both its own ctime and that of its new parent.
        return all(min(pair) < end_time for pair in pairwise(parent_ctimes))

    def _set_interval(self, interval: TrustedInterval | None) -> None:
        self._store.state.trusted_interval, self._store.is_dirty = interval, True
