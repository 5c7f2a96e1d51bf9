"""Gives each call of a peer a process of its own, so that no crash, worker thread or heap reaches the next."""

import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from measuring import PeerFailure

# These take many seconds to import, so their users are forked from a server that has done it once.
SLOW_IMPORTS = ["torch._dynamo", "timm", "torchvision", "transformers.models.bert.modeling_bert"]
THEIR_USERS = {"networks", "peer_peft", "peer_pytorch"}


def call_quietly(module: str, function: str, *arguments: object) -> Any:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        return getattr(importlib.import_module(module), function)(*arguments)
    except Exception as error:
        raise PeerFailure(str(error).strip().partition("\n")[0] or repr(error)) from error


def isolated(module: str, function: str, *arguments: object) -> Any:
    """Calls a function of this folder by name, so that the calling process never loads a peer."""
    multiprocessing.set_forkserver_preload(SLOW_IMPORTS)
    context = multiprocessing.get_context("forkserver" if module in THEIR_USERS else "spawn")
    with ProcessPoolExecutor(1, context) as process:
        try:
            return process.submit(call_quietly, module, function, *arguments).result()
        except BrokenProcessPool as error:
            raise PeerFailure("its process crashed") from error
