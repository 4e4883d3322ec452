"""The templates' filters and functions, and a trial of them on a report from elsewhere."""

from functools import cache
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader
from markupsafe import Markup

from app.drawing import charts
from app.drawing.curves import Document, error_chart, report_charts
from app.drawing.effects import effect_charts, effect_series, region_chart
from app.drawing.formatting import aligned, heading, isolated, show, with_headings
from app.drawing.projections import projection_charts
from app.drawing.prose import prose
from app.drawing.slider import slider_of
from app.drawing.testing import tested_by
from app.registry.tables import VersionRow

SLIDER = (files("app.drawing") / "templates" / "slider.js").read_text()


@cache
def environment(*packages: str) -> Environment:
    """With the templates of these packages beside our own."""
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "app.drawing")])
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {
        wording.__name__: wording
        for wording in (aligned, heading, isolated, prose, show, with_headings)
    }
    templates.globals |= {
        "canvas": charts,
        "effect_charts": effect_charts,
        "effect_series": effect_series,
        "error_chart": error_chart,
        "projection_charts": projection_charts,
        "region_chart": region_chart,
        "slider_of": slider_of,
        "tested_by": tested_by,
        "slider_script": Markup(SLIDER),
    }
    return templates


def draw_report(version: VersionRow, report: Document, summary: Document) -> str:
    """As the version's page does."""
    shown = {"version": version, "report": report, "summary": summary}
    return environment().get_template("report.html").render(charts=report_charts(report), **shown)
