import pytest

from app.datasets.targets import choose_positive

EVENT_AND_OTHER = """
Positive/Negative tested_positive/tested_negative pos/neg dead/alive Died/Survived yes/no Y/N 1/0
TRUE/FALSE spam/ham malignant/benign Fraud/Legit fraud/not_fraud NonHealthy/Healthy churn/nochurn
Default/Non-default defaulted/repaid ChargedOff/FullyPaid unpaid/paid Abnormal/Normal bad/good
smoker/nonsmoker admitted/not-admitted disease/disease-free Presence/Absence case/control
recurrence-events/no-recurrence-events infected/uninfected NotSurvived/Survived Glaucoma/normal
"""


@pytest.mark.parametrize("pair", EVENT_AND_OTHER.split())
def test_words_for_an_event_settle_the_positive_class(pair):
    event, other = pair.split("/")
    assert choose_positive((event, other), [9, 1], None) == (0, False)
    assert choose_positive((other, event), [1, 9], None) == (1, False)


@pytest.mark.parametrize("pair", ["male/female", "1/2", "north/south", "fraud/spam", "Nordic/rdic"])
def test_other_labels_leave_a_guess(pair):
    assert choose_positive(pair.split("/"), [1, 9], None) == (0, True)
