"""Reads the build settings that pip uses too."""

def read_settings(ctx):
    """What a repository rule's `_script` prints, run by $PYTHON_BIN_PATH or else `python3`."""
    python = ctx.os.environ.get("PYTHON_BIN_PATH", "python3")
    result = ctx.execute([python, ctx.path(ctx.attr._script)])
    if result.return_code:
        fail(result.stderr)
    if result.stderr:
        print(result.stderr)
    return json.decode(result.stdout)
