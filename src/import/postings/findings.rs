//! What the check has found out about each line so far.

use uuid::Uuid;

use crate::import::Outcome;

pub struct Finding {
    pub outcome: Outcome,
    /// The transaction that already has the line's idempotency key.
    pub existing_id: Option<Uuid>,
    /// Whether the outcome is final. Until then, the line may still turn out to have been posted before.
    pub is_resolved: bool,
}

impl Finding {
    pub fn resolve(&mut self, outcome: Outcome) {
        self.outcome = outcome;
        self.is_resolved = true;
    }
}

/// Returns the indexes of the lines whose outcome is not final yet.
pub fn unresolved_lines(findings: &[Finding]) -> Vec<usize> {
    (0..findings.len()).filter(|&index| !findings[index].is_resolved).collect()
}
