"""These now live in `sb3_ext.storage`."""

from sb3_ext.storage.archive import MANIFEST, open_checkpoint
from sb3_ext.storage.checkpoints import RESUME_FILE, check_fits, model_in, read_manifest, read_settings

__all__ = ["MANIFEST", "RESUME_FILE", "check_fits", "model_in", "open_checkpoint", "read_manifest", "read_settings"]
