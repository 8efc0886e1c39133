//! Checks a table's lines against the balances that it states between them.

use crate::files::Fault;
use crate::values::{Amount, Day};

/// A row of the table, in the order of the file.
#[derive(Clone, Copy)]
pub struct Step {
    pub line_number: usize,
    /// A row that only states a balance may have none.
    pub day: Option<Day>,
    pub amount: Amount,
    /// After the row.
    pub balance: Option<Amount>,
}

/// Where the balances part from the lines.
struct Break {
    /// How many steps agreed before it.
    agreed: usize,
    fault: Fault,
}

/// Returns the balance before all rows, or `None` if no row states one.
///
/// A bank may list its lines oldest or newest first, and those of one day in the other order than its days. The
/// balances must follow from the lines in one of these orders.
pub fn opening_balance(mut steps: Vec<Step>) -> Result<Option<Amount>, Fault> {
    let mut days = steps.iter().filter_map(|step| step.day);
    if days.next() > days.next_back() {
        steps.reverse();
    }
    let mut furthest: Option<Break> = None;
    for (is_reversed, is_sorted) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut ordered = Vec::from_iter(&steps);
        if is_reversed {
            ordered.reverse();
        }
        if is_sorted {
            ordered.sort_by_key(|step| step.day);
        }
        match follow(&ordered) {
            Ok(opening) => return Ok(opening),
            Err(found) if furthest.as_ref().is_none_or(|best| found.agreed > best.agreed) => furthest = Some(found),
            Err(_) => {}
        }
    }
    Err(furthest.expect("every order has failed").fault)
}

fn follow(steps: &[&Step]) -> Result<Option<Amount>, Break> {
    let mut opening = None;
    let mut sum = Amount::ZERO;
    for (agreed, &&Step { line_number, amount, balance, .. }) in steps.iter().enumerate() {
        let broken = |problem: String| Break { agreed, fault: format!("line {line_number}: {problem}") };
        let too_large = || broken("the lines add up to more than any balance can be.".into());
        sum = sum.checked_add(amount).ok_or_else(too_large)?;
        let Some(stated) = balance else { continue };
        let opening = *opening.get_or_insert(stated.checked_sub(sum).ok_or_else(too_large)?);
        let computed = opening.checked_add(sum).ok_or_else(too_large)?;
        if computed != stated {
            return Err(broken(format!(
                "the lines do not add up to the file's own balance. They make {computed}, and it says {stated}. \
                 Download the statement again, whole. If that column is not its running balance, leave it out with \
                 --ignore."
            )));
        }
    }
    Ok(opening)
}
