"""From rows and a model to explanations: the work behind `CaseExplainer`."""
