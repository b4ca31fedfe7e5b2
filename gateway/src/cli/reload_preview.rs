//! What `validate --online` says that a reload would change.

use crate::config::{Inspection, Values};
use crate::control;
use qferry_replica::declared;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct ReloadPreview {
    /// Keys that differ from the file that a gateway last started with or reloaded.
    applies: Vec<String>,
    needs_restart: Vec<String>,
    declarations: Vec<String>,
}

impl ReloadPreview {
    /// `None` if no gateway has used the control store yet.
    pub async fn of(inspection: &Inspection) -> anyhow::Result<Option<Self>> {
        let (config, file) = (&inspection.config, &inspection.digests);
        let Some(stored) = control::preview(config).await? else { return Ok(None) };
        let declarations =
            declared::preview(&stored, &config.accounts(), &config.declared()).await?;
        let mut preview = Self { declarations, ..Self::default() };
        if let Some(text) = stored.entries_with_prefix(Values::ENTRY).await?.get(Values::ENTRY) {
            let running: Values = serde_json::from_str(text)?;
            let after = running.after_reloading(file);
            (preview.applies, preview.needs_restart) =
                (running.differences(&after), after.differences(file));
            let drops = |keys: [&str; 2], is_without: bool| {
                is_without
                    && keys
                        .iter()
                        .any(|key| running.has(key) && preview.applies.contains(&(*key).into()))
            };
            // Such a reload is refused whole.
            if drops(["credentials", "roles"], config.is_open())
                || drops(["admin_token", "admin_token_file"], config.admin_token.is_none())
            {
                preview.needs_restart.append(&mut preview.applies);
            }
        }
        Ok(Some(preview))
    }

    pub fn as_lines(&self) -> impl Iterator<Item = String> {
        let all = [
            ("a reload applies", &self.applies),
            ("a restart is needed for", &self.needs_restart),
            ("declared", &self.declarations),
        ];
        // Only digests of the running values are stored, so such a reliance cannot be seen from here.
        let may_rely = !self.applies.is_empty() && !self.needs_restart.is_empty();
        let warning = "a reload is refused whole if what it would apply relies on a change that needs a restart";
        let lines = all
            .into_iter()
            .flat_map(|(start, items)| items.iter().map(move |it| format!("{start} {it}")));
        lines.chain(may_rely.then(|| warning.into()))
    }
}
