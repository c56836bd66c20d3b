"""A small Inspect task, to try a served brain before a real benchmark. The questions are model-written.

export COMMONWEAL_BASE_URL=http://127.0.0.1:8000/v1 COMMONWEAL_API_KEY=unused
inspect eval examples/serve/capitals.py --model openai-api/commonweal/reference
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig
from inspect_ai.scorer import includes
from inspect_ai.solver import generate

CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Egypt": "Cairo",
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Canada": "Ottawa",
    "Norway": "Oslo",
    "Australia": "Canberra",
}


@task
def capitals() -> Task:
    return Task(
        dataset=[Sample(f"What is the capital of {country}?", target=city) for country, city in CAPITALS.items()],
        solver=generate(),
        scorer=includes(),
        config=GenerateConfig(temperature=0, max_tokens=32),
    )
