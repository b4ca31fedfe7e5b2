//! Taking one topic through the stages of its move. Every step is safe to repeat.

use super::task::{TopicTask, key_of};
use super::{copying, cut};
use crate::job::Held;
use crate::state::Moves;
use qferry_contract::timing::STALE_WRITES;
use qferry_control::records::{TopicMove, TopicRecord, TopicStage};
use qferry_engine::topics::LiveTopic;
use tokio::time::sleep;

/// Returns once the topic is on its target or has been deleted, and the job is gone.
pub async fn drive(moves: &Moves, job: &Held<TopicTask>) -> anyhow::Result<()> {
    let (name, id, to) = {
        let task = job.state.lock();
        (task.topic.clone(), task.topic_id, task.to.clone())
    };
    while let Some(topic) =
        moves.topics.fresh(&name).await?.filter(|it| it.record.placement.id == id)
    {
        match &topic.record.moving {
            None if topic.record.placement.backend == to => {
                tracing::info!(topic = %name, to, copied = job.state.lock().copied, "a topic has moved");
                break;
            }
            None => cut::begin(moves, &topic, &to).await?,
            Some(moving) => advance(moves, job, &topic, moving).await?,
        }
        job.state.lock().paused = None;
    }
    Ok(moves.catalog.store.delete_entries_with_prefix(&key_of(id)).await?)
}

async fn advance(
    moves: &Moves,
    job: &Held<TopicTask>,
    topic: &LiveTopic,
    moving: &TopicMove,
) -> anyhow::Result<()> {
    let next = match moving.stage {
        TopicStage::Pausing => return cut::end_pause(moves, topic, moving).await,
        TopicStage::Notifications => {
            // A FIFO topic's publishes had ended before the cut. Any other's may still be arriving.
            if !topic.settings.is_fifo() {
                sleep(STALE_WRITES).await;
            }
            copying::notifications(moves, job, topic, moving).await?;
            Some(TopicMove { stage: TopicStage::Archive, ..moving.clone() })
        }
        TopicStage::Archive => {
            copying::archive(moves, job, topic, moving).await?;
            None
        }
    };
    // The control store retires the source's resources once the record no longer names them.
    cut::revise(moves, topic, |record: &mut TopicRecord| record.moving = next.clone()).await
}
