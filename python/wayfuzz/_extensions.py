"""Gets the process ready for a C extension that wayfuzz-cc has built.

Only a library that is loaded before libc can watch `malloc`, and ASan's has to be loaded so too. So when such an
extension is about to be imported, the harness starts again with those libraries preloaded.
"""

import mmap
import os
import sys
from typing import NoReturn

from ._runtime import FIRST_DIRECTORY, IS_UNDER_ENGINE, native

# Symbols that an extension needs if it is instrumented, and if it has ASan.
_RUNTIME_SYMBOL = b"\0wayfuzz_register_unit\0"
_ASAN_SYMBOL = b"\0__asan_init\0"
# The descriptors that lead to the engine.
_ENGINE_DESCRIPTORS = range(200, 204)
# It says what the last start has preloaded, and what `LD_PRELOAD` was before that.
_VARIABLE = "WAYFUZZ_PRELOADED"
# CPython leaves memory allocated at its exit, and the runtime's library has to come before ASan's.
_ASAN_OPTIONS = "detect_leaks=0:verify_asan_link_order=0:allocator_may_return_null=1"

_preloaded, _, _users_preload = os.environ.pop(_VARIABLE, "").partition(" ")
if _preloaded:
    # The programs that the target starts must not get our libraries.
    os.environ["LD_PRELOAD"] = _users_preload

is_preloaded = bool(_preloaded)
has_instrumented_extension = False
# It is false once inputs are being run.
may_restart = True


def prepare_for(path: str) -> None:
    """Is called before the extension with a path is loaded. It may not return."""
    global has_instrumented_extension
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as contents:
            if contents.find(_RUNTIME_SYMBOL) < 0:
                return
            has_asan = contents.find(_ASAN_SYMBOL) >= 0
    except (OSError, ValueError):
        # The import itself will say what is wrong with the file.
        return
    has_instrumented_extension = True
    if _preloaded == "asan" or (is_preloaded and not has_asan):
        return
    if may_restart:
        _restart(has_asan)
    if has_asan:
        raise SystemExit(f"{path} has ASan, which cannot be loaded during a run: import it before wayfuzz.Fuzz()")


def _asan_library() -> str:
    # Only this rare step needs the module, and a user may want to instrument it.
    import subprocess

    compiler = ["wayfuzz-cc", "-print-file-name=libclang_rt.asan-x86_64.so"]
    search = os.pathsep.join([os.environ.get("PATH", ""), os.path.dirname(sys.executable)])
    try:
        path = subprocess.check_output(compiler, env={**os.environ, "PATH": search}, text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"ASan's library is not found ({error}): put the extension's wayfuzz-cc on the PATH") from None
    if not os.path.isabs(path):
        raise SystemExit("ASan's library is not installed: see what `wayfuzz doctor` says of sanitizers")
    return path


def _restart(has_asan: bool) -> NoReturn:
    # `LD_PRELOAD` cannot name a path that has a space, but it can name a descriptor.
    descriptor = os.open(native.__file__, os.O_RDONLY)
    libraries = [f"/proc/self/fd/{descriptor}", *([_asan_library()] if has_asan else [])]
    users = os.environ.get("LD_PRELOAD", "")
    environment = {
        **os.environ,
        "LD_PRELOAD": " ".join([*libraries, users]),
        _VARIABLE: f"{'asan' if has_asan else 'runtime'} {users}",
    }
    if has_asan:
        environment["ASAN_OPTIONS"] = f"{_ASAN_OPTIONS}:{os.environ.get('ASAN_OPTIONS', '')}"
        # ASan then guards the small blocks of `PyMem_Malloc` too.
        environment["PYTHONMALLOC"] = "malloc"
    for kept in [descriptor, *(_ENGINE_DESCRIPTORS if IS_UNDER_ENGINE else [])]:
        os.set_inheritable(kept, True)
    os.chdir(FIRST_DIRECTORY)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
