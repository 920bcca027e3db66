"""The base class of the commands that create a corpus."""

from recommender.management.base import ProductCommand
from recommender.models import Corpus

MAX_PRINTED_SKIPPED_LINES = 100


class CorpusCommand(ProductCommand):
    def write_report(self, corpus: Corpus) -> None:
        """Write the report to standard error, and the paper's Table 1 to standard output."""
        for heading, sentences in corpus.report["sections"]:
            self.write_message("\n  ".join([heading, *sentences]))
        if skipped := corpus.report["skipped_lines"][:MAX_PRINTED_SKIPPED_LINES]:
            self.write_message("\n  ".join(["Skipped", *skipped]))
        if omitted_count := corpus.report["skipped"] - len(skipped):
            self.write_message(f"  And {omitted_count:,} more.")
        self.write_table(["item", "count"], corpus.get_counts().items())
