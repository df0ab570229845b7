"""Keeps every test away from the user's keys, journal and network."""

import os

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=100, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

PREFIXES = (
    *("THINKACT_", "OPENAI_", "AZURE_OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API_", "GROQ_"),
    *("OLLAMA_", "OPENROUTER_", "DEEPSEEK_", "MISTRAL_", "GITHUB_", "LLM_MODEL_NAME"),
)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(PREFIXES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
