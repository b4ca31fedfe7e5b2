//! Lambda's actions on event source mappings, which are its name for triggers, and on their tags.

mod access;
mod shapes;

pub use access::Call;
pub use shapes::{Listing, Parameters, TagList};

use crate::state::{Change, Known};
use crate::status::last_errors;
use qferry_contract::random;
use qferry_control::records::TriggerRecord;
use qferry_rules::error::{Code, Result, invalid, required};
use qferry_rules::names::Arn;
use qferry_rules::tags;
use serde_json::{Value, json};

/// Lambda gives no more in one answer, whatever is asked for.
const MOST_LISTED: usize = 100;

pub async fn create(call: &Call<'_>, mut given: Parameters) -> Result<Value> {
    let (catalog, account) = (&call.triggers.sqs.catalog, call.account()?);
    let function = call.function(&required("FunctionName", given.function_name.take())?)?;
    let source = required("EventSourceArn", given.event_source_arn.take())?;
    let not_served = || {
        invalid(format!(
            "EventSourceArn must be the ARN of a queue of this gateway; got {source:?}."
        ))
    };
    let queue = catalog.accounts.queue_in_arn(&source).ok_or_else(not_served)?;
    let queues_account = catalog.accounts.of(&queue);
    if queues_account.region != account.region {
        return Err(invalid(format!(
            "The queue must be in the function's region, {}.",
            account.region
        )));
    }
    let tags = given.tags.take().unwrap_or_default();
    tags::check(&tags)?;
    let owner = (!queues_account.is_known_as(&account.id)).then(|| account.id.clone());
    let (id, settings, modified_at) =
        (random::id(), given.applied_to(Default::default())?, call.triggers.now());
    let record = TriggerRecord {
        id,
        queue,
        function: function.name.clone(),
        owner,
        settings,
        declared: None,
        tags,
        modified_at,
    };
    call.admit(&record).await?;
    let add = |known: &Known| {
        check_is_new(known, &record)
            .map(|()| Change { written: vec![record.clone()], removed: Vec::new() })
    };
    call.triggers.change(add).await?;
    Ok(shapes::describe(call, &record, None))
}

pub async fn get(call: &Call<'_>, id: &str) -> Result<Value> {
    let record = call.find(&*call.triggers.fresh().await?, id)?;
    let error = last_errors(&call.triggers.sqs.catalog.store).await?.remove(&record.id);
    Ok(shapes::describe(call, &record, error))
}

pub async fn list(call: &Call<'_>, asked: Listing) -> Result<Value> {
    call.authorize_listing()?;
    let (catalog, known) = (&call.triggers.sqs.catalog, call.triggers.fresh().await?);
    let queue = asked.event_source_arn.map(|arn| catalog.accounts.queue_in_arn(&arn));
    let function = asked.function_name.map(|name| call.function(&name).ok());
    let is_asked = |record: &&TriggerRecord| {
        queue.as_ref().is_none_or(|it| it.as_ref() == Some(&record.queue))
            && function
                .as_ref()
                .is_none_or(|it| it.as_ref().is_some_and(|it| it.name == record.function))
            && call.may_see(record)
    };
    let first = asked
        .marker
        .map(|it| it.parse())
        .transpose()
        .map_err(|_| invalid("Marker is not one that this gateway gave."))?;
    let mut records = known
        .by_id
        .range(first.unwrap_or(uuid::Uuid::nil())..)
        .map(|(_, it)| &it.record)
        .filter(is_asked);
    let (most, mut errors) = (
        asked.max_items.unwrap_or(MOST_LISTED).clamp(1, MOST_LISTED),
        last_errors(&catalog.store).await?,
    );
    let page: Vec<_> = records
        .by_ref()
        .take(most)
        .map(|it| shapes::describe(call, it, errors.remove(&it.id)))
        .collect();
    Ok(json!({ "EventSourceMappings": page, "NextMarker": records.next().map(|it| it.id) }))
}

pub async fn update(call: &Call<'_>, id: &str, given: Parameters) -> Result<Value> {
    let earlier = call.find(&*call.triggers.fresh().await?, id)?;
    let function = given.function_name.as_deref().map(|it| call.function(it)).transpose()?;
    let function = function.map_or(earlier.function.clone(), |it| it.name.clone());
    if function != earlier.function {
        refuse_if_declared(&earlier, "given another function")?;
    }
    let settings = given.applied_to(earlier.settings.clone())?;
    let record =
        TriggerRecord { function, settings, modified_at: call.triggers.now(), ..earlier.clone() };
    // A trigger whose queue or function has gone can still be switched off.
    let only_disables = record.function == earlier.function
        && record.settings
            == qferry_rules::triggers::TriggerSettings {
                enabled: false,
                ..earlier.settings.clone()
            };
    if !only_disables {
        call.admit(&record).await?;
    }
    let replace = |known: &Known| {
        if call.find(known, id)? != earlier {
            return Err(
                Code::ResourceInUse.because("The mapping has just been changed. Try again.")
            );
        }
        check_is_new(known, &record)
            .map(|()| Change { written: vec![record.clone()], removed: Vec::new() })
    };
    call.triggers.change(replace).await?;
    call.triggers.sqs.catalog.replicas.wait_for_other_caches().await;
    Ok(shapes::describe(call, &record, None))
}

pub async fn delete(call: &Call<'_>, id: &str) -> Result<Value> {
    let record = call.find(&*call.triggers.fresh().await?, id)?;
    refuse_if_declared(&record, "deleted")?;
    call.triggers
        .change(|known| Ok(Change { written: Vec::new(), removed: vec![call.find(known, id)?.id] }))
        .await?;
    call.triggers.sqs.catalog.replicas.wait_for_other_caches().await;
    let mut described = shapes::describe(call, &record, None);
    described["State"] = "Deleting".into();
    Ok(described)
}

pub async fn list_tags(call: &Call<'_>, arn: &str) -> Result<Value> {
    Ok(json!({ "Tags": call.find(&*call.triggers.fresh().await?, id_in(arn)?)?.tags }))
}

pub async fn change_tags(
    call: &Call<'_>,
    arn: &str,
    added: TagList,
    removed: &[String],
) -> Result<()> {
    let change = |known: &Known| {
        let mut record = call.find(known, id_in(arn)?)?;
        record.tags.retain(|key, _| !removed.contains(key));
        record.tags.extend(added.tags.clone());
        tags::check(&record.tags).map(|()| Change { written: vec![record], removed: Vec::new() })
    };
    call.triggers.change(change).await.map(drop)
}

fn id_in(arn: &str) -> Result<&str> {
    let id = Arn::of("lambda", arn).and_then(|it| it.name.strip_prefix(access::MAPPING));
    id.ok_or_else(|| invalid("Only event source mappings have tags here."))
}

fn check_is_new(known: &Known, record: &TriggerRecord) -> Result<()> {
    let is_twin = |it: &&TriggerRecord| {
        it.id != record.id
            && (&it.queue, &it.function, &it.owner)
                == (&record.queue, &record.function, &record.owner)
    };
    match known.by_id.values().map(|it| &it.record).find(is_twin) {
        Some(twin) => Err(Code::ResourceConflict.because(format!(
            "This queue and this function have a mapping already, with the UUID {}.",
            twin.id
        ))),
        None => Ok(()),
    }
}

fn refuse_if_declared(record: &TriggerRecord, what: &str) -> Result<()> {
    match record.declared {
        Some(_) => Err(invalid(format!(
            "The mapping is in the gateway's configuration, and can be {what} only there."
        ))),
        None => Ok(()),
    }
}
