"""A job of many tables, each with windows of its own size, a grace and an idle time."""


def job_file(folder, topic, tables):
    lines = ["from streamagg import Topic, Window", f"topic = Topic({topic!r})"]
    for number in range(tables):
        window = f"Window('{number + 1}h', grace='1m', idle='10s')"
        lines.append(
            f"topic.table('t{number}', by='k', select='n=count()', time='t', window={window})"
        )
    (file := folder / "wide.py").write_text("\n".join(lines))
    return file


def records(count):
    return [{"k": "a", "t": 1_700_000_000}] * count
