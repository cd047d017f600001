"""A team whose processes `torchrun` has started, on one machine or on several."""

import os
import socket
import sys
from functools import cache

import torch.distributed as dist

from sb3_ext.distributed.follower import follow
from sb3_ext.distributed.group import PATIENCE, Group
from sb3_ext.distributed.local_team import LocalTeam
from sb3_ext.distributed.team import LostLearnerError, Team
from sb3_ext.util.errors import InputError
from sb3_ext.util.signals import ignore_stop_signals


def n_processes() -> int:
    """That `torchrun` has started; 1 without it."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def local_rank(group: Group) -> int:
    """This process's number on its own machine."""
    return int(os.environ["LOCAL_RANK"]) if n_processes() > 1 else group.rank


def _place_to_listen() -> dict[str, str]:
    """By default the address from which the master is reached, which for a master on loopback is loopback."""
    if interface := os.environ.get("GLOO_SOCKET_IFNAME"):
        return {"interface": interface.partition(",")[0]}
    master = (os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"])
    family, kind, _, _, address = socket.getaddrinfo(*master, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # this sends nothing, and only chooses a route
        return {"hostname": probe.getsockname()[0]}


def _join() -> tuple[Group, dist.Store]:
    store, rank, count = next(dist.rendezvous("env://", timeout=PATIENCE))
    store = dist.PrefixStore(f"sb3_ext/{os.environ['TORCHELASTIC_RESTART_COUNT']}", store)
    return Group(store, rank, count, None, **_place_to_listen()), store


@cache
def _leaders_team() -> Team:
    return Team(*_join())


def take_place(count: int) -> None:
    """Under `torchrun`, only rank 0 returns from here. The others follow it until it ends, and then exit."""
    if count == 1 or n_processes() == 1:
        return
    if count != n_processes():
        raise InputError(f"torchrun has started {n_processes()} processes, but learners is {count}. Make them equal.")
    if os.environ["RANK"] == "0":
        _leaders_team()
        return
    group, store = _join()
    ignore_stop_signals()
    status = follow(group, store)
    group.close()
    sys.exit(status)


def team_of(count: int) -> Team:
    """The processes that `torchrun` has started, or else new ones on this machine."""
    if n_processes() == 1:
        return LocalTeam(count)
    if not _leaders_team().is_in_step:
        raise LostLearnerError("The other learners ended when training was interrupted. Run torchrun again.")
    return _leaders_team()
