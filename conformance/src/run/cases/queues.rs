//! A queue's life.

use super::prelude::*;

pub fn cases() -> Vec<Case> {
    vec![
        Case::new(
            "queues/create-again",
            create_again,
            "A repeated create keeps the queue as it is.",
        ),
        Case::new("queues/delete", delete, "A deleted queue takes no more calls."),
    ]
}

async fn create_again(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    queue.send("kept").await?;
    let again = cx.create_named(&queue.name, &[]).await?;
    ensure!(again.url == queue.url, "the queue {} came back as {}", queue.url, again.url);
    let other = [("ReceiveMessageWaitTimeSeconds", "7".into())];
    let answer = cx.create_named(&queue.name, &other).await;
    rejected(answer, "QueueAlreadyExists", "a create with other attributes")?;
    let request = cx.client.list_queues().queue_name_prefix(&queue.name);
    let listed = call("ListQueues", request.send()).await?;
    ensure!(listed.queue_urls() == [queue.url.as_str()], "listed as {:?}", listed.queue_urls());
    queue.take("kept").await?;
    Ok(Finding::AsSqs)
}

async fn delete(cx: Context) -> Result<Finding> {
    let queue = cx.queue().await?;
    queue.send("one").await?;
    call("DeleteQueue", cx.client.delete_queue().queue_url(&queue.url).send()).await?;
    // Behind a load balancer, another replica may learn of it a little later.
    let give_up = Instant::now() + cx.options.timeout;
    while cx.find(&queue.name).await.is_ok() && Instant::now() < give_up {
        sleep(seconds(1)).await;
    }
    sleep(seconds(2)).await;
    rejected(cx.find(&queue.name).await, NO_SUCH_QUEUE, "looking up a deleted queue")?;
    rejected(queue.send("two").await, NO_SUCH_QUEUE, "a send to a deleted queue")
}
