//! Makes one PostgreSQL statement of many that differ only in their values.
//!
//! The statement becomes a lateral subquery, which runs once for each asker. Each parameter becomes an array of what
//! all askers have for it, from which the subquery picks that of the current one.

use sea_orm::sea_query::ArrayType;
use sea_orm::{Statement, Value};

use crate::store::sql::PROBE_ROWS_MAX;

/// The column that says whose a row is, counting from 1. It comes last, so the other columns keep their places.
pub const ASKER: &str = "asker_number";

/// About how many rows a statement asks for, going by its lists and its limit. `None` if it cannot be merged.
pub fn expected_rows(statement: &Statement) -> Option<usize> {
    values_of(statement).iter().try_fold(1, |most, value| match value {
        Value::Array(_, Some(list)) => Some(most.max(list.len())),
        // Only limits and offsets are unsigned.
        &Value::BigUnsigned(Some(limit)) if limit != PROBE_ROWS_MAX => Some(most.max(limit.try_into().ok()?)),
        // sea-orm's arrays cannot have nulls.
        value => value.is_some().then_some(most),
    })
}

/// There must be at least one statement. All have the same text, and no `$` in it but those of parameters.
pub fn merge(statements: &[&Statement]) -> (String, Vec<Value>) {
    let first = statements[0];
    let count = values_of(first).len();
    let mut arguments = Vec::new();
    let mut list_bounds = Vec::new();
    let mut picks = Vec::new();
    for (index, sample) in values_of(first).iter().enumerate() {
        let values = statements.iter().map(|statement| &values_of(statement)[index]);
        let parameter = index + 1;
        if let Value::Array(kind, _) = sample {
            let (items, bounds) = joined(values);
            arguments.push(array(kind.clone(), items));
            list_bounds.push(array(ArrayType::Int, bounds));
            let bounds = count + list_bounds.len();
            picks.push(format!("(${parameter}[${bounds}[{ASKER}] + 1 : ${bounds}[{ASKER} + 1]])"));
        } else {
            arguments.push(array(sample.array_type(), values.cloned().collect()));
            picks.push(format!("(${parameter}[{ASKER}])"));
        }
    }
    arguments.extend(list_bounds);
    arguments.push((statements.len() as i32).into());

    // The offset keeps the planner from turning the subquery into a join, which could scan or change the rows' order.
    let sql = format!(
        "SELECT answer.*, {ASKER} FROM generate_series(1, ${}) AS {ASKER}, \
         LATERAL (SELECT * FROM ({}) AS asked OFFSET 0) AS answer",
        arguments.len(),
        with_parameters_replaced(&first.sql, &picks),
    );
    (sql, arguments)
}

fn values_of(statement: &Statement) -> &[Value] {
    statement.values.as_ref().map_or(&[], |values| &values.0)
}

fn array(kind: ArrayType, items: Vec<Value>) -> Value {
    Value::Array(kind, Some(Box::new(items)))
}

/// Lays lists end to end, since the rows of an array of arrays must be equally long. Also returns how many items come
/// before each list, and after that how many there are in all.
fn joined<'a>(lists: impl Iterator<Item = &'a Value>) -> (Vec<Value>, Vec<Value>) {
    let mut items = Vec::new();
    let mut bounds = vec![0.into()];
    for list in lists {
        if let Value::Array(_, Some(list)) = list {
            items.extend_from_slice(list);
        }
        bounds.push((items.len() as i32).into());
    }
    (items, bounds)
}

fn with_parameters_replaced(sql: &str, replacements: &[String]) -> String {
    let mut parts = sql.split('$');
    let mut replaced = String::from_iter(parts.next());
    for part in parts {
        let rest = part.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let number: usize = part[..part.len() - rest.len()].parse().expect("only a parameter starts with `$`");
        replaced.extend([replacements[number - 1].as_str(), rest]);
    }
    replaced
}

#[cfg(test)]
mod tests {
    use sea_orm::DbBackend;

    use super::*;

    fn statement(sql: &str, values: impl IntoIterator<Item = Value>) -> Statement {
        Statement::from_sql_and_values(DbBackend::Postgres, sql, values)
    }

    #[test]
    fn each_asker_picks_its_own_values_and_lists() {
        let asking = |ledger: i64, ids: Vec<i64>| statement("l = $1 AND id = ANY($2)", [ledger.into(), ids.into()]);
        let (sql, arguments) = merge(&[&asking(7, vec![1, 2]), &asking(8, vec![]), &asking(7, vec![3])]);
        let picked = "l = ($1[asker_number]) AND id = ANY(($2[$3[asker_number] + 1 : $3[asker_number + 1]]))";
        assert!(sql.contains(picked) && sql.contains("generate_series(1, $4)"), "{sql}");
        let expected: [Value; 4] =
            [vec![7i64, 8, 7].into(), vec![1i64, 2, 3].into(), vec![0, 2, 2, 3].into(), 3.into()];
        assert_eq!(arguments, expected);
    }

    #[test]
    fn a_parameter_is_not_taken_for_one_that_starts_with_the_same_digit() {
        let letters = Vec::from_iter(('a'..='k').map(String::from));
        assert_eq!(with_parameters_replaced("$1, $11, $10, $1", &letters), "a, k, j, a");
    }

    #[test]
    fn rows_are_expected_by_the_longest_list_or_the_limit() {
        let expected = |values: Vec<Value>| expected_rows(&statement("", values));
        assert_eq!(expected(vec![500i64.into()]), Some(1));
        assert_eq!(expected(vec![vec![1, 2, 3].into(), PROBE_ROWS_MAX.into()]), Some(3));
        assert_eq!(expected(vec![vec![1, 2, 3].into(), 11u64.into()]), Some(11));
        assert_eq!(expected(vec![Value::Int(None)]), None);
    }
}
