"""`sbc setup`."""


def setup() -> None:
    """Show the Stan toolchain in use, installing one first if there is none."""
    from sbccli.report.terminal import say, show_columns
    from sbccli.stan.toolchain import cache_folder, ensure_toolchain

    toolchain = ensure_toolchain(say)
    show_columns(
        [
            ("CmdStan", f"{toolchain.version}, from {toolchain.origin}"),
            ("Path", str(toolchain.path)),
            ("Compiler", toolchain.build_environment().get("CXX", "the system's")),
            ("Cache", str(cache_folder())),
        ]
    )
