import csv
import io

from tests.cases.reading import whole_report
from tests.support.files import entry, write_har


def test_a_formula_stays_text_in_csv(capsift, tmp_path):
    case = capsift.investigate(write_har(tmp_path, entry("https://-2-cmd.example/")))["case"]
    capsift.update_case(case, finding="x", indexes=[0], indicators=["-2-cmd.example"])
    (row,) = csv.DictReader(io.StringIO(whole_report(capsift, case, "csv")))
    assert (row["value"], row["request"]) == ("'-2-cmd.example", "0")
