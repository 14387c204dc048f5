"""The worker's entry point, run by path: boot.py BYTECODE PROJECT REQUESTS REPLIES SPAWNED."""

import gc
import os
import sys
import time


def keep_bytecode(private: str, project: str) -> None:
    """Chooses where bytecode is kept, so that imports cost the same on every machine.

    Without bytecode torch takes 4 times as long to import. A library's own is used where it exists.
    The rest goes to the run's private folder, as does all of the project's, so that nothing is
    written into it.
    """
    import functools

    importer = sys.modules["_frozen_importlib_external"]
    usual_place = importer.cache_from_source

    @functools.cache  # each import asks twice
    def place(source: str, *arguments: object, **options: object) -> str:
        usual: str = usual_place(source, *arguments, **options)
        source = os.path.abspath(source)
        # user_code.py has the full test for an installed file, but nothing can be imported yet.
        in_project = source.startswith(project + os.sep) and "-packages/" not in source
        if not in_project and os.path.exists(usual):
            return usual
        return private + os.path.join(os.path.dirname(source), os.path.basename(usual))

    importer.cache_from_source = place  # type: ignore[attr-defined]
    sys.dont_write_bytecode = False


class OwnModules:
    """Finds the harness's modules by their paths, in half of the time that a search takes.

    The folder around the harness may be another environment's site-packages, so it cannot go on
    sys.path.
    """

    _FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))

    @classmethod
    def find_spec(cls, name: str, *_: object) -> object:
        if name.partition(".")[0] != "orchestrator":
            return None
        importer = sys.modules["_frozen_importlib_external"]
        place = f"{cls._FOLDER}/{name.replace('.', '/')}"
        for file, inside in ((f"{place}.py", None), (f"{place}/__init__.py", [place])):
            if os.access(file, os.F_OK):
                loader = importer.SourceFileLoader(name, file)
                return importer.spec_from_file_location(
                    name, file, loader=loader, submodule_search_locations=inside
                )
        return None


def main() -> None:
    booted = time.monotonic()
    bytecode, project, requests, replies, spawned = sys.argv[1:]
    del sys.argv[1:]
    keep_bytecode(bytecode, project)
    sys.meta_path.insert(0, OwnModules)  # type: ignore[arg-type]
    gc.disable()  # these imports make no garbage, and looking for it adds 1.4 ms to a start
    from orchestrator.worker import server

    gc.freeze()
    gc.enable()
    server.serve(int(requests), int(replies), float(spawned), booted)


if __name__ == "__main__":
    main()
