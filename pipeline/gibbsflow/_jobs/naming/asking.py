"""Asking about many topics. One that gets no name does not hold up the others."""

from collections.abc import Container, Iterator, Mapping
from contextlib import nullcontext, suppress
from multiprocessing.pool import ThreadPool

from gibbsflow._jobs.naming.client import Ask, Refused
from gibbsflow._jobs.naming.prompt import Prompt
from gibbsflow._jobs.naming.reply import BadReply, made_distinct, read_reply
from gibbsflow._logs import logger
from gibbsflow._store.manifests import GeneratedName

_MOST_FAILURES = 10
"""When this many topics in a row get no name, the rest are not asked about."""


def ask_for_names(
    ask: Ask, prompts: Mapping[int, Prompt], taken: set[str], parallel: int, noun: str = "topic"
) -> Iterator[tuple[int, GeneratedName]]:
    """Yield each topic's name as it comes, and add it to `taken`. The last failure is raised at the end."""

    def attempt(topic: int) -> tuple[int, GeneratedName | Exception]:
        try:
            return topic, _propose(ask, prompts[topic], taken)
        except (Refused, BadReply) as error:
            return topic, error

    failure, in_a_row = None, 0
    # Unlike an executor, this pool does not wait for its threads, so Ctrl-C need not wait for a reply.
    with ThreadPool(parallel) if parallel > 1 else nullcontext() as pool:
        answers = pool.imap_unordered(attempt, prompts) if pool else map(attempt, prompts)
        for done, (topic, answer) in enumerate(answers, 1):
            heading = f"{noun.capitalize()} {topic} ({done} of {len(prompts)})"
            if isinstance(answer, GeneratedName):
                generated, in_a_row = made_distinct(answer, prompts[topic].words, taken), 0
                taken.add(generated.name.casefold())
                yield topic, generated
                logger.info("%s: %s", heading, generated.name)
            else:
                logger.warning("%s got no name. %s", heading, answer)
                failure, in_a_row = answer, in_a_row + 1
                if in_a_row == _MOST_FAILURES:
                    break
    if failure:
        raise failure


def _propose(ask: Ask, prompt: Prompt, taken: Container[str]) -> GeneratedName:
    """If the name is taken, say so and ask once more."""
    proposed = _first_usable(ask, prompt)
    if proposed.name.casefold() in taken:
        with suppress(Refused, BadReply):
            return _first_usable(ask, prompt._replace(taken=proposed.name))
    return proposed


def _first_usable(ask: Ask, prompt: Prompt) -> GeneratedName:
    """A prompt that is refused, or whose reply gives no name, is followed by a shorter one."""
    *longer, shortest = prompt.longest_first()
    for each in longer:
        with suppress(Refused, BadReply):
            return read_reply(ask(each.text))
    return read_reply(ask(shortest.text))
