"""Generated loans as train.csv and new.csv, and a forest in model.joblib."""

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

random = np.random.default_rng(0)
table = pd.DataFrame(
    {
        "loan_id": [f"L-{number}" for number in range(210)],
        "age": random.integers(18, 80, 210),
        "income": random.normal(50_000, 12_000, 210).round(),
        "branch": random.choice(["north", "south", "east"], 210),
        "decided_at": pd.date_range("2024-01-01", periods=210),
    }
)
table["outcome"] = np.where(table["income"] + random.normal(0, 4000, 210) < 45_000, "late", "paid")
train, new, features = table[:200], table[200:], ["age", "income"]
forest = RandomForestClassifier(20, random_state=0).fit(train[features], train["outcome"])
train.to_csv("train.csv", index=False)
new.assign(predicted=forest.predict(new[features])).to_csv("new.csv", index=False)
joblib.dump(forest, "model.joblib")
