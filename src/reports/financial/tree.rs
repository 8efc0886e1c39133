//! Arranges accounts under their parents, and rolls their amounts up.

use foldhash::HashMap;
use poem_openapi::Object;
use serde::Serialize;

use super::class_name;
use crate::entities::account_type::{AccountClass, Classes};
use crate::ids::AccountId;
use crate::reports::chart::{Accounts, ChartAccount};
use crate::values::Total;

/// An account that has an amount, or is above one that has. A figure is positive on the natural side of its class.
#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct FinancialLine {
    pub asset_code: String,
    /// A class of account types, or `unclassified`.
    pub class: String,
    pub account_id: AccountId,
    pub account_alias: String,
    pub account_name: String,
    /// It is 1 for an account that has no parent of its own class.
    pub depth: u32,
    /// Of all the account's own balances.
    pub amount: Total,
    /// With all accounts below it.
    pub total: Total,
}

struct Node {
    line: FinancialLine,
    class: Option<AccountClass>,
    parent: Option<usize>,
}

pub struct Tree<'a> {
    classes: &'a Classes,
    /// The parents that are not in the tree yet.
    parents: Accounts,
    /// Each comes after its parent.
    nodes: Vec<Node>,
    places: HashMap<AccountId, usize>,
}

impl<'a> Tree<'a> {
    pub fn new(classes: &'a Classes, parents: Accounts) -> Self {
        Self { classes, parents, nodes: Vec::new(), places: HashMap::default() }
    }

    /// Adds the amount of one balance. Only an account's first balance must come with the account.
    pub fn add(&mut self, id: AccountId, account: Option<ChartAccount>, asset_code: String, amount: Total) {
        if let Some(account) = account.filter(|_| !self.places.contains_key(&id)) {
            self.insert_with_ancestors(account, &asset_code);
        }
        self.nodes[self.places[&id]].line.amount += amount;
    }

    fn insert_with_ancestors(&mut self, account: ChartAccount, asset_code: &str) {
        self.parents.remove(&account.id);
        let mut missing = vec![account];
        while let Some(parent) = missing.last().and_then(|child| self.parents.remove(&child.parent_account_id?)) {
            missing.push(parent);
        }
        for ChartAccount { id, alias, name, account_type, parent_account_id, .. } in missing.into_iter().rev() {
            let class = self.classes.of(&account_type);
            let parent = parent_account_id.and_then(|id| self.places.get(&id).copied());
            let parent = parent.filter(|&parent| self.nodes[parent].class == class);
            let line = FinancialLine {
                asset_code: asset_code.into(),
                class: class_name(class),
                account_id: id,
                account_alias: alias,
                account_name: name,
                depth: parent.map_or(1, |parent| self.nodes[parent].line.depth + 1),
                amount: Total::ZERO,
                total: Total::ZERO,
            };
            self.places.insert(id, self.nodes.len());
            self.nodes.push(Node { line, class, parent });
        }
    }

    /// The lines in the order of their asset, their class and their aliases, each before those below it.
    pub fn into_lines(mut self, depth_max: u32) -> Vec<FinancialLine> {
        let mut shown = self.roll_up();
        shown.retain(|&place| self.nodes[place].line.depth <= depth_max);
        // Lines are taken from the end of a stack, so they are put on it in reverse.
        shown.sort_unstable_by(|&one, &other| self.nodes[other].order().cmp(&self.nodes[one].order()));
        let mut children = HashMap::<_, Vec<_>>::default();
        for place in shown {
            children.entry(self.nodes[place].parent).or_default().push(place);
        }
        let mut unplaced = Vec::from_iter(self.nodes.into_iter().map(|node| Some(node.line)));
        let mut lines = Vec::with_capacity(unplaced.len());
        let mut stack = children.remove(&None).unwrap_or_default();
        while let Some(place) = stack.pop() {
            lines.extend(unplaced[place].take());
            stack.extend(children.remove(&Some(place)).unwrap_or_default());
        }
        lines
    }

    /// Fills in the totals. Returns the places of the accounts that have an amount, or are above one that has.
    fn roll_up(&mut self) -> Vec<usize> {
        let mut is_shown = Vec::from_iter(self.nodes.iter().map(|node| node.line.amount != Total::ZERO));
        for place in (0..self.nodes.len()).rev() {
            let Node { line, parent, .. } = &mut self.nodes[place];
            line.total += &line.amount;
            if let (total, Some(parent)) = (line.total.clone(), *parent) {
                self.nodes[parent].line.total += total;
                is_shown[parent] |= is_shown[place];
            }
        }
        (0..self.nodes.len()).filter(|&place| is_shown[place]).collect()
    }
}

impl Node {
    fn order(&self) -> impl Ord {
        (&self.line.asset_code, self.class.is_none(), self.class, &self.line.account_alias, self.line.account_id)
    }
}
