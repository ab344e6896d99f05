"""What to say of a field that the records lack, given the tables that read it."""

from streamagg.columns.batch import fields_of
from streamagg.columns.fields import Field
from streamagg.errors import UsageError
from streamagg.expressions.syntax import spell_steps
from streamagg.formats.advice.misspellings import suggest_field
from streamagg.formats.format import Format
from streamagg.formats.records import Records
from streamagg.job.job import Job
from streamagg.tables.table import Table


def suggest(job: Job, name: str, format: Format, records: Records) -> str:
    for table in job.tables.values():
        for field in (field for each in table.expressions for field in fields_of(each)):
            if str(field) == name:
                arrays = [(u.name, u.array) for u in table.unnests if isinstance(u.array, Field)]
                return _as_meant(table, field) or suggest_field(name, format, records, arrays)
    return suggest_field(name, format, records)


def check_fields(job: Job, format: Format) -> None:
    """Raise UsageError if the job reads a field that no record can have."""
    for field in job.fields:
        try:
            format.check(field)
        except UsageError:
            for table in job.tables.values():
                if advice := _as_meant(table, field):
                    raise UsageError(f"there is no column {str(field)!r}; {advice}") from None
            raise


def _as_meant(table: Table, field: Field) -> str | None:
    if (
        table.where is not None
        and field in fields_of(table.where)
        and str(field) in table.outputs.shown
    ):
        return "to test the table's column of that name, give --having in place of --where"
    if not (field.in_value and field.path[1:] and f"lookup {field.path[0]}" in table.describe()):
        return None
    meant = f"{field.path[0]}[KEY]{spell_steps(field.path[1:])}"
    return f"to read the lookup, write {meant}, where KEY is the field that holds its key"
