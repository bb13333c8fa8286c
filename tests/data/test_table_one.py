"""Tables as papers print them, read against a small reference."""

import csv
import io

import numpy as np
import pytest

from sqlearn.data.choice import Roles
from sqlearn.data.memory import ArraySource
from sqlearn.data.published.assembly import assemble
from sqlearn.data.published.table_one.layout import find_table_one
from sqlearn.data.published.table_one.reading import read_table_one

RNG = np.random.default_rng(0)
REFERENCE = ArraySource(
    {
        "age": RNG.normal(60, 10, 500),
        "bmi": RNG.normal(27, 4, 500),
        "sex": RNG.choice(["F", "M"], 500).astype(object),
        "smoking": RNG.choice(["never", "former", "current"], 500).astype(object),
        "diabetes": (RNG.random(500) < 0.2).astype(float),
        "stage": RNG.integers(1, 4, 500).astype(float),
    }
)
HEADER = "Characteristic|Controls (n = 2,000)|Cases (n = 500)\n"


def lines_of(text):
    return enumerate(csv.reader(io.StringIO(text), delimiter="|"), start=1)


def read(text, **roles):
    table = find_table_one(lines_of(text), "paper")
    return assemble(read_table_one(table, REFERENCE, Roles(**roles)))


def cells(table):
    [axis] = table.axes
    return dict(zip(axis.levels or axis.edges[1:], table.counts.tolist(), strict=True))


JOURNAL = """Table 1. Baseline characteristics, by outcome*

|Total|Cases|Controls|
Characteristic|(N = 2\u2009500)|(n = 500)|(n = 2\u2009000)|P value†
Age — yr|60.5 ± 10.1|64.1 ± 9.8|59.6 ± 10.0|<0.001
Body mass index, kg/m², median (IQR)‡|27 (24\u201330)|28 (25\u201331)|27 (24\u201330)|0.02
Male sex — no. (%)|1,270 (50.8)|300 (60.0)|970 (48.5)|<0.001
Smoking status, n (%)||||<0.001
\u2003Never smoked|1,150 (46.0)|150 (30.0)|1,000 (50.0)|
\u2003Ex-smoker|700 (28.0)|150 (30.0)|550 (27.5)|
\u2003Current smoker|590 (23.6)|190 (38.0)|400 (20.0)|
\u2003Missing|60 (2.4)|10 (2.0)|50 (2.5)|
Comorbidities||||
\u2003Diabetesᵃ|20.0%|30.0%|17.5%|<0.001
\u2003Gout|4.0%|4.0%|4.0%|1
* Plus\u2013minus values are means ± SD.
"""
R_TABLEONE = """|0|1|p|test
n|2000|500||
age (mean (SD))|59.6 (10.0)|64.1 (9.8)|<0.001|
bmi (median [IQR])|27 [24, 30]|28 [25, 31]|0.02|nonnorm
sex = M (%)|970 (48.5)|300 (60.0)|<0.001|
smoking (%)|||<0.001|
   never|1000 (50.0)|150 (30.0)||
   former|550 (27.5)|150 (30.0)||
   current|400 (20.0)|190 (38.0)||
   NA|50 ( 2.5)|10 ( 2.0)||
diabetes = 1 (%)|350 (17.5)|150 (30.0)|<0.001|
"""
PYTHON_TABLEONE = """||Grouped by death|Grouped by death|Grouped by death|Grouped by death
||Missing|Overall|0|1
n|||2500|2000|500
age, mean (SD)||0|60.5 (10.1)|59.6 (10.0)|64.1 (9.8)
bmi, median [Q1,Q3]||0|27 [24,30]|27 [24,30]|28 [25,31]
sex, n (%)|F||1230 (49.2)|1030 (51.5)|200 (40.0)
sex, n (%)|M||1270 (50.8)|970 (48.5)|300 (60.0)
smoking, n (%)|None||60 (2.4)|50 (2.5)|10 (2.0)
|never||1150 (46.0)|1000 (50.0)|150 (30.0)
|former||700 (28.0)|550 (27.5)|150 (30.0)
|current||590 (23.6)|400 (20.0)|190 (38.0)
diabetes, n (%)|0||2000 (80.0)|1650 (82.5)|350 (70.0)
diabetes, n (%)|1||500 (20.0)|350 (17.5)|150 (30.0)
"""
GTSUMMARY = """|**Characteristic**|**No**, N = 2,000|**Yes**, N = 500|**p-value**
1|Age|59.6 (10.0)|64.1 (9.8)|<0.001
2|BMI|27 (24, 30)|28 (25, 31)|0.02
3|Gender|NA|NA|<0.001
4|Female|1,030 (52%)|200 (40%)|NA
5|Male|970 (49%)|300 (60%)|NA
6|Smoking|NA|NA|<0.001
7|never|1,000 (51%)|150 (31%)|NA
8|former|550 (28%)|150 (31%)|NA
9|current|400 (21%)|190 (39%)|NA
10|Unknown|50|10|NA
11|Diabetes|350 (18%)|150 (30%)|<0.001
"""
SIDE_BY_SIDE = """|Survivors (n=2.000)||Non-survivors (n=500)|
|n|%|n|%
Age (years), mean (SD)|59,6|10,0|64,1|9,8
BMI, median (IQR)|27|24-30|28|25-31
Men|970|48,5|300|60,0
Smoking||||
never|1.000|50,0|150|30,0
former|550|27,5|150|30,0
current|400|20,0|190|38,0
not recorded|50|2,5|10|2,0
Diabetes|350|17,5|150|30,0
"""


@pytest.mark.parametrize(
    "text",
    [JOURNAL, R_TABLEONE, PYTHON_TABLEONE, GTSUMMARY, SIDE_BY_SIDE],
    ids=["journal", "R tableone", "Python tableone", "gtsummary", "side by side"],
)
def test_every_style_gives_the_same_figures(text):
    found = read(text)
    sex, smoking, diabetes = found.tables
    assert cells(sex) == {"M": [970, 300], "F": [1030, 200]}
    assert cells(smoking) == {"never": [1000, 150], "former": [550, 150], "current": [400, 190]}
    assert smoking.unknown == (50, 10)
    assert cells(diabetes) == {"1": [350, 150], "0": [1650, 350]}
    age, bmi = found.summaries
    assert (age.feature, *age.means, *age.deviations) == ("age", 59.6, 64.1, 10, 9.8)
    assert (bmi.feature, bmi.values.tolist()) == ("bmi", [[24, 27, 30], [25, 28, 31]])
    assert age.rows.tolist() == [2000, 500]


def test_notes_say_how_each_line_was_read():
    said = " ".join(note.message for note in read(JOURNAL).notes)
    assert "'Cases' are the positives (1), and 'Controls' the negatives (0): 500 and 2,000" in said
    assert "Line 5, 'Age - yr', is 'age', as means and SDs" in said
    assert "is 'sex', as counts for 'M', with the rest as 'F'" in said
    assert "since the reference lacks them: 'Gout' (line 15)" in said


MALE = {"M": [970, 300], "F": [1030, 200]}
DIABETES = {"1": [350, 150], "0": [1600, 340]}
STAGES = {"1": [1000, 100], "2": [600, 150], "3": [400, 250]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HEADER + "Male|48.5%|60.0%", MALE),
        (HEADER + "Male, %|48.5|60.0", MALE),
        (HEADER + "Male|0.485|0.6", MALE),
        (HEADER + "Male|970|300", MALE),
        (HEADER + "Male, % (n)|48.5 (970)|60.0 (300)", MALE),
        (HEADER + "Male|970 (76.4)|300 (23.6)", MALE),  # Percentages of the line.
        (HEADER + "Sex (male)|970/2000 (48.5)|300/500 (60.0)", MALE),
        (HEADER + "Male|970 (50.0)|300 (62.5)", {"M": [970, 300], "F": [970, 180]}),
        (HEADER + "Male|40%|50%\nMissing|100|20", {"M": [760, 240], "F": [1140, 240]}),
        (HEADER + "Age ≥65 years|600 (30)|250 (50)", {65: [1400, 250], np.inf: [600, 250]}),
        (HEADER + "Age, y\n<65|70%|50%\n65+|30%|50%", {65: [1400, 250], np.inf: [600, 250]}),
        (HEADER + "Stage, %\n1|50|20\n2|30|30\n3|20|50", STAGES),
        ("|Total|Cases\nStage\n1|1100|100\n2|750|150\n3|650|250", STAGES),
        ("|Cases/total\nStage|\n1|100/1100\n2|150/750\n3|250/650", STAGES),
        ("|All (n=2500)|Deaths (n=500)\nMale|1270 (50.8)|300 (23.6)", MALE),
        ("Cases (n=500)|Controls (n=2000)|Note|Variable\n300|970|checked|<b>Male</b>", MALE),
        (HEADER + "Sex (M/F)|970/1030|300/200", MALE),
        (HEADER + "Male/female, n (%)|970 (48.5)/1030 (51.5)|300 (60)/200 (40)", MALE),
        (HEADER + "Diabetes (yes/no)|350/1600|150/340", DIABETES),
        (HEADER + "Diabetes, n\nYes|350|150\nNo|1600|340", DIABETES),
        (HEADER + "Diabetes, n\nN|1600|340\nY|350|150", DIABETES),
        (HEADER + "Stage\nI|1000|100\nII|600|150\nStage III|400|250", STAGES),
        ("|With gout (n=500)|Without gout (n=2000)\nMale|300|970", MALE),
    ],
)  # fmt: skip
def test_counts_and_percentages(text, expected):
    assert cells(read(text).tables[0]) == expected


def test_the_others_mean_follows_from_the_cases_and_the_total():
    x = RNG.normal(60, 10, 2500) + 5 * (np.arange(2500) < 500)
    printed = [f"{part.mean():.4f} ± {part.std():.4f}" for part in (x, x[:500])]
    [age] = read(f"|Total (n=2500)|Cases (n=500)\nAge|{'|'.join(printed)}").summaries
    assert (age.means[0], age.deviations[0]) == pytest.approx((x[500:].mean(), x[500:].std()), 1e-4)


def test_rounding_lowers_a_tables_efficiency_only_where_it_hides_the_count():
    def efficiency(size, cell):
        text = f"|Controls (n={size})|Cases (n={size})\nMale|{cell}|{cell}\nDiabetes|9%|9%"
        return read(text).tables[0].efficiency

    assert efficiency(500, "40.0%") == 1
    assert efficiency(10**5, "40%") == pytest.approx(1 / (1 + 1e-4 / 12 / 0.24e-5), 1e-3)


def test_odds_ratios_of_levels_bands_and_units():
    smoking, age, bmi = read(
        "412 cases and 980 controls\n|Crude OR|95% CI|Adjusted OR (95% CI)\nSmoking\n"
        "never|1.00|Ref|Ref\nformer|1.50|1.13-2.00|9 (8-10)\ncurrent|2.00|1.60-2.50|9 (8-10)\n"
        "Age, per 10 years|1.80|1.62-2.00|9 (8-10)\nBMI ≥30|1.40|1.10-1.78|9 (8-10)"
    ).summaries
    assert smoking.rows.tolist() == [980, 412]
    assert np.exp(smoking.logs) == pytest.approx([1, 1.5, 2])
    assert smoking.variances[2] == pytest.approx((np.log(2.5 / 1.6) / 3.92) ** 2, 1e-3)
    assert np.exp(10 * age.logs) == pytest.approx([1.8])
    assert (bmi.axis.edges[1], *np.exp(bmi.logs)) == pytest.approx((30, 1, 1.4))


ODDS = "500 cases, 2000 controls\n|Unadjusted OR (95% CI)\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("|Drug A (n=90)|Drug B (n=80)\nMale|40%|50%", "line 1: .*which of 'Drug A', 'Drug B'"),
        ("|Group 1 (n=90)|Group 2 (n=80)\nMale|40%|50%", "line 1: .*--positive"),
        ("|A (n=9)|B (n=9)|C (n=9)\nMale|40%|50%|9%", "line 1: .*groups are 'A', 'B', 'C'"),
        ("|Controls|Cases\nMale|40%|50%", "line 1: .*how many people"),
        (HEADER + "Male|76.4%|23.6%", "line 2: .*percentages of the line"),
        (HEADER + "Male|48|60", "line 2: 48 could be a count or a percentage"),
        (HEADER + "Age|60 (3.0)|62 (12.4)", "line 2: .*can be read as counts"),
        (HEADER + "Age|59.6 (0.2)|61.0 (0.4)", r"line 2: .*mean \(SE\)"),
        (HEADER + "Age|60 (31-92)|62 (35-88)", r"line 2: .*median \(range\)"),
        (HEADER + "Age|715 ± 120|740 ± 118", "line 2: .*same units"),
        (HEADER + "Age|60 ± 9|61 ± 9\nAge, y|50 ± 9|51 ± 9", "line 3 gives 'age' again"),
        (HEADER + "Male|970 (38.1)|300 (60.0)", r"line 2: in '970 \(38.1\)'"),
        (HEADER + "Male|2970|300", "line 2: .*2,970 in a group of 2,000"),
        (HEADER + "Male|970|<5", "line 2: '<5' is not a figure"),
        (HEADER + "Male|970|300\nAge at onset|50 ± 9|51 ± 9", "line 3: .*but 'age' is"),
        (HEADER + "Current smoker|20%|38%", "line 2: .*how the others divide"),
        (HEADER + "Smoking\nnever|50%|30%\never|50%|70%", "line 4: 'ever' is under 'Smoking'"),
        (HEADER + "Sex|970 (48.5)|300 (60.0)", "line 2: 'Sex' names no level"),
        (HEADER + "Male|970|300\nNon-smoker|1000|150", "line 3: .*but 'smoking' is"),
        (HEADER + "Family history\nDiabetes|350|150", "line 3: .*follows the heading"),
        (HEADER + "BMI\n<25|30%|20%\n25-30|50%|50%", "line 4: .*Add the last band"),
        (HEADER + "Gout|970 (48.5)|300 (60.0)", "share no feature"),
        (ODDS.replace("Unadjusted ", "") + "Male|1.5 (1.2-1.9)", "line 2: only unadjusted"),
        (ODDS + "Male|2.5 (1.2-1.9)", "line 3: .*not an odds ratio amid"),
        (ODDS + "Age, per doubling|1.5 (1.2-1.9)", "line 3: .*no step up"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_by_line(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_the_positive_outcome_can_be_named():
    text = "|Drug A (n=500)|Drug B (n=2000)\nMale|300|970"
    assert cells(read(text, positive="drug a").tables[0]) == MALE


@pytest.mark.parametrize(
    "text",
    [
        "age|bmi|ill\n61|27.5|1\n54|22.1|0",
        "feature|level|controls|cases\nsex|f||222\nsex|m|757|428",
        "feature|level|controls|cases\nage|<50|778|222\nage|50+|757|428",
    ],
)
def test_rows_and_counts_files_are_not_printed_tables(text):
    assert find_table_one(lines_of(text), "file") is None


def test_a_table_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="2,000 lines"):
        find_table_one(lines_of(HEADER + "Male|970|300\n" * 5000), "paper")
