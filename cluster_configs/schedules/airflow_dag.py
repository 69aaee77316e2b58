"""A nightly job for Airflow 3. gibbsflow keeps an environment of its own, apart from Airflow's."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "gibbsflow",
    schedule="30 2 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
):
    BashOperator(
        task_id="run",
        # The last line of output, the JSON summary, becomes the task's XCom.
        bash_command="/opt/gibbsflow/bin/gibbsflow run --config /etc/gibbsflow/pipeline.toml --json",
        retries=2,  # Each resumes from the last checkpoint.
        retry_delay=timedelta(minutes=5),
    )
