"""The assembly for each kind of window."""

from streamagg.tables.assembly.assembly import Assembly
from streamagg.tables.assembly.fixed import FixedAssembly
from streamagg.tables.assembly.session import SessionAssembly
from streamagg.tables.assembly.trailing import TrailingAssembly
from streamagg.tables.assembly.upsert import UpsertAssembly, WindowedUpsertAssembly
from streamagg.tables.table import Table
from streamagg.tables.windows.session import SessionWindowing
from streamagg.tables.windows.trailing import TrailingWindowing


def assembly_of(table: Table) -> type[Assembly]:
    if table.upsert:
        return WindowedUpsertAssembly if table.windowing else UpsertAssembly
    if table.windowing is None:
        return Assembly
    if isinstance(table.windowing, TrailingWindowing):
        return TrailingAssembly
    return SessionAssembly if isinstance(table.windowing, SessionWindowing) else FixedAssembly
