"""Letting callbacks' `locals` hold values that are only made when a callback reads them."""

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EventCallback

from sb3_ext.core.deferred import DeferredDict


def allow_deferred_locals(callback: BaseCallback) -> None:
    """For it and those that it holds. One that is held in some other way gets every value made."""
    replacements: dict[int, tuple[dict, DeferredDict]] = {}  # callbacks that share their locals go on sharing them
    waiting = [callback]
    while waiting:
        each = waiting.pop()
        if type(each.locals) is dict:
            _, each.locals = replacements.setdefault(id(each.locals), (each.locals, DeferredDict(each.locals)))
        if isinstance(each, CallbackList):
            waiting += each.callbacks
        elif isinstance(each, EventCallback) and each.callback is not None:
            waiting.append(each.callback)
