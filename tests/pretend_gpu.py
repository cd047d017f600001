"""A second device that is the CPU underneath, and is as strict as a GPU about where each tensor is."""

import weakref

import torch as th
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = th.device("mps")  # SB3 would turn "cuda" into "cpu" on a machine without one
_CPU = th.device("cpu")
_STORAGES = weakref.WeakSet()  # on the GPU, for the whole process, since tables are cached for each device
# A tensor on a GPU may be indexed or filled from the CPU.
_MAY_MIX = {
    "__getitem__",
    "__setitem__",
    "index_put",
    "index_put_",
    "copy_",
    "__set__",
    "_has_compatible_shallow_copy_type",
}
_WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "nonzero"}


def _names_gpu(value):
    return isinstance(value, str | th.device) and str(value).startswith(GPU.type)


class PretendGpu(TorchFunctionMode):
    """Inside it, a tensor is on the GPU if its storage is among those noted."""

    def __init__(self):
        super().__init__()
        self.n_waits = 0  # reads of a value, each of which would wait for the GPU to finish

    def holds(self, tensor):
        with th._C.DisableTorchFunction():
            return tensor.untyped_storage() in _STORAGES

    def take(self, storage, location=None):
        """Also a `map_location` for `torch.load`."""
        _STORAGES.add(storage)
        return storage

    def _placed(self, result):
        for tensor in tree_leaves(result):
            if isinstance(tensor, th.Tensor):
                self.take(tensor.untyped_storage())
        return result

    def _attribute(self, func, tensor):
        name = func.__self__.__name__
        if not self.holds(tensor):
            return func(tensor)
        if name in ("device", "is_cpu"):
            return {"device": GPU, "is_cpu": False}[name]
        return self._placed(func(tensor))

    def _moved(self, func, args, kwargs, tensors, to_gpu):
        args, kwargs = tree_map(lambda value: _CPU if _names_gpu(value) else value, (args, kwargs))
        result = func(*args, **kwargs)
        was_there = bool(tensors) and self.holds(tensors[0]) == to_gpu
        if not was_there:
            self.n_waits += bool(tensors) and not to_gpu
            result = result.clone() if tensors or func.__name__ == "as_tensor" else result
        return self._placed(result) if to_gpu else result

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = func.__name__
        if name == "__get__":
            return self._attribute(func, args[0])
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, th.Tensor)]
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        if any(map(_names_gpu, leaves)):
            return self._moved(func, args, kwargs, tensors, to_gpu=True)
        if name == "cpu" or (tensors and any(isinstance(leaf, th.device) for leaf in leaves)):
            return self._moved(func, args, kwargs, tensors, to_gpu=False)
        if not any(map(self.holds, tensors)):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on the GPU cannot become an array.")
        is_mixed = any(tensor.ndim and not self.holds(tensor) for tensor in tensors)
        if is_mixed and (name not in _MAY_MIX or (name.endswith("item__") and not self.holds(tensors[0]))):
            raise RuntimeError(f"{name} got tensors on two devices.")
        self.n_waits += name in _WAITING
        result = func(*args, **kwargs)
        return result if name == "copy_" else self._placed(result)
