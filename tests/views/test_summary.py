import tileviz as tv
from tests.views.gallery import nodes, run_of, texts
from tileviz.analysis import breakdown


def words(subject):
    return " ".join(texts(tv.views.summary(subject)))


def test_a_good_run_gives_its_times_its_workers_and_what_was_not_checked():
    run = run_of("split_join")
    said, starved = words(run), breakdown(run)[1, 1] / run.cycles
    assert said.startswith(f"{run.cycles:,} cycles")
    assert run.accuracy in said and "No findings. Not checked: program size" in said
    assert f"{starved:.0%} starved" in texts(tv.views.summary(run), "w0")


def test_a_hang_gives_its_cause_the_users_line_its_steps_and_the_graph():
    run = run_of("unstarted_loop")
    (finding,), said = run.findings, words(run)
    assert said.startswith("Hung after") and finding.message in said
    assert f"gallery.py:{finding.line}" in said and "g.map(add, " in said
    assert all(f"{at}. {note.text}" in said for at, note in enumerate(finding.notes, 1))
    assert nodes(tv.views.summary(run)) == set(run.design.by_name)


def test_a_refused_design_gives_its_findings():
    run = run_of("overfull")
    assert words(run).startswith("Not run")
    assert all(finding.message in words(run.design) for finding in run.findings)
