"""Topics in a CSV file of texts. Writes topics.csv and topics.html to the current folder.

With --bertopic, such as sentence-transformers/all-MiniLM-L6-v2, BERTopic writes topics.parquet instead.
"""

import click
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from disco_dist import DiscoClustering, export_points, tune, write_report


@click.command(help=__doc__)
@click.argument("table")
@click.option("--column", default="text", show_default=True)
@click.option("--bertopic", "model", metavar="MODEL")
@click.option("--reduce-outliers", is_flag=True, help="With --bertopic, give each outlier to its nearest topic.")
def main(table: str, column: str, model: str | None, reduce_outliers: bool) -> None:
    texts = pd.read_csv(table, dtype=str, keep_default_na=False)[column].tolist()
    if model:
        from bertopic import BERTopic

        topics = BERTopic(embedding_model=model, hdbscan_model=DiscoClustering(min_clusters=5)).fit(texts)
        if -1 in topics.topics_ and reduce_outliers:
            # The strategy "probabilities" needs one for each topic, and a clusterer gives only that of a text's own.
            topics.update_topics(texts, topics=topics.reduce_outliers(texts, topics.topics_, strategy="embeddings"))
        return topics.get_document_info(texts).to_parquet("topics.parquet")
    words = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(texts)
    result = tune(words, metric="cosine", smooth=True, nan_policy="omit").result
    export_points(result, "topics.csv", points=table, columns=[column])
    write_report(result, "topics.html", points=table, columns=[column])


if __name__ == "__main__":
    main()
