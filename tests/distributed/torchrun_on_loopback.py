"""`torchrun`, with a free port for its master. Left to itself, its store would listen on every interface."""

import socket
import sys

import torch.distributed as dist
from torch.distributed.run import main

listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
# Within a process, stores that are multi-tenant share the server of their port.
store = dist.TCPStore(
    "127.0.0.1", port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listener.detach()
)
print(port, flush=True)
main(["--master_addr", "127.0.0.1", "--master_port", str(port), *sys.argv[1:]])
