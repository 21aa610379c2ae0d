import click


@click.command()
def warmup() -> None:
    """Compile every kernel now, for an image or a node, so that no later command has to."""
    from disco_dist.errors import InputError
    from disco_dist.kernels.jit import can_cache
    from disco_dist.warming import warm_up

    if not can_cache():
        raise InputError("there is nowhere to keep compiled kernels; set NUMBA_CACHE_DIR to a folder of your own.")
    click.echo("Compiling every kernel. This takes a few minutes the first time.", err=True)
    warm_up()
