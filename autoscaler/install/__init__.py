"""The work of the chart's Jobs: renewing certificates, and handing Nodes back at uninstall."""


class InstallError(Exception):
    """A Job cannot finish. The message says what is in the way, and what to do."""
