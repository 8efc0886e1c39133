//! The naive model: a list of everything that ever moved, summed again for each question. Amounts are in cents.

use harness::client::EXTERNAL;

pub const ACCOUNTS: [&str; 6] = [EXTERNAL, "card:1", "card:2", "shop:1", "shop:2", "shop:3"];
/// The class of each. Credits raise all but the first, so the other asset and the expense are contra accounts.
pub const CLASSES: [&str; ACCOUNTS.len()] = ["asset", "liability", "asset", "revenue", "expense", "equity"];
/// The one account that may owe, and how much.
pub const BORROWER: (usize, i64) = (1, 5000);
/// Backdated postings fall on the days of one month. The rest happen after it.
pub const TODAY: u32 = 99;

/// An amount for each account.
pub type Side = [i64; ACCOUNTS.len()];
/// The code of each reason to refuse a request. The server may give any of them.
pub type Refusal = Vec<&'static str>;

#[derive(Clone)]
pub struct Transaction {
    pub id: String,
    pub status: &'static str,
    pub from: Side,
    pub to: Side,
    /// Which accounts it was made out to. A partial capture may leave one of them with nothing.
    pub named: [bool; ACCOUNTS.len()],
    pub day: u32,
    pub tag: u32,
    pub parent: Option<usize>,
}

impl Transaction {
    pub fn new(from: Side, to: Side, status: &'static str, day: u32, tag: u32) -> Self {
        let named = std::array::from_fn(|account| from[account] + to[account] > 0);
        Self { id: String::new(), status, from, to, named, day, tag, parent: None }
    }

    pub fn amount(&self) -> i64 {
        self.from.iter().sum()
    }
}

/// One operation. A credit is positive, also for the external account.
#[derive(Clone, Copy)]
pub struct Move {
    pub account: usize,
    pub day: u32,
    pub change: i64,
    pub held: i64,
}

#[derive(Clone, Default)]
pub struct Books {
    pub transactions: Vec<Transaction>,
    pub moves: Vec<Move>,
    pub closed_through: u32,
}

impl Books {
    /// What an account had available, less its debt, and on hold at the end of a day.
    pub fn balance(&self, account: usize, day: u32) -> (i64, i64) {
        let moves = self.moves.iter().filter(|it| it.account == account && it.day <= day);
        moves.fold((0, 0), |(balance, held), it| (balance + it.change, held + it.held))
    }

    /// Like the next two, it may leave a refused change half made, so it is tried on a copy.
    pub fn post(&mut self, transaction: Transaction) -> Refusal {
        let Transaction { from, to, day, status, .. } = transaction;
        self.transactions.push(transaction);
        let mut refusal = Refusal::new();
        if status == "PENDING" {
            self.shift(from, day, -1, 1);
            refusal.extend((from[0] > 0).then_some("0098"));
        } else {
            self.shift(from, day, -1, 0);
            self.shift(to, day, 1, 0);
        }
        refusal.extend((day <= self.closed_through).then_some("P014"));
        for account in 1..ACCOUNTS.len() {
            let (floor, code) = if account == BORROWER.0 { (-BORROWER.1, "0167") } else { (0, "0018") };
            refusal.extend((self.balance(account, TODAY).0 < floor).then_some(code));
        }
        refusal
    }

    /// Captures part of a hold and releases the rest. A cancel captures nothing.
    pub fn settle(&mut self, index: usize, captured: i64) -> Refusal {
        let hold = self.transactions[index].clone();
        if hold.status != "PENDING" || captured > hold.amount() {
            return vec![if hold.status == "PENDING" { "P012" } else { "0099" }];
        }
        let [from, to] = [hold.from, hold.to].map(|side| apportion(captured, side));
        self.shift(from, TODAY, 0, -1);
        self.shift(minus(hold.from, from), TODAY, 1, -1);
        self.shift(to, TODAY, 1, 0);
        self.transactions[index] = match captured {
            0 => Transaction { status: "CANCELED", ..hold },
            _ => Transaction { status: "APPROVED", from, to, ..hold },
        };
        Refusal::new()
    }

    /// Refunds an amount, or else all that is left.
    pub fn refund(&mut self, index: usize, amount: Option<i64>) -> Refusal {
        let paid = self.transactions[index].clone();
        let (payers, payees) = self.refunds(index).fold((paid.from, paid.to), |(payers, payees), refund| {
            (minus(payers, refund.to), minus(payees, refund.from))
        });
        let left: i64 = payers.iter().sum();
        let amount = amount.unwrap_or(left);
        let reasons = [
            (paid.parent.is_some(), "0088"),
            (paid.status != "APPROVED", "0099"),
            (left == 0, "0087"),
            (amount > left, "P012"),
        ];
        let refusal: Refusal = reasons.into_iter().filter_map(|(applies, code)| applies.then_some(code)).collect();
        if !refusal.is_empty() {
            return refusal;
        }
        let [from, to] = [payees, payers].map(|side| apportion(amount, side));
        self.post(Transaction { parent: Some(index), ..Transaction::new(from, to, "APPROVED", TODAY, paid.tag) })
    }

    pub fn refunds(&self, index: usize) -> impl Iterator<Item = &Transaction> {
        self.transactions.iter().filter(move |it| it.parent == Some(index))
    }

    fn shift(&mut self, side: Side, day: u32, change: i64, held: i64) {
        let moved = side.into_iter().enumerate().filter(|(_, amount)| *amount > 0);
        self.moves.extend(moved.map(|(account, it)| Move { account, day, change: change * it, held: held * it }));
    }
}

/// Divides `total` by weight. Each cent left over goes to the largest remainder, and to the earlier of equal ones.
pub fn apportion(total: i64, weights: Side) -> Side {
    let whole: i64 = weights.iter().sum();
    let mut parts = weights.map(|weight| total * weight / whole);
    let mut by_remainder: Vec<_> = (0..weights.len()).collect();
    by_remainder.sort_by_key(|&account| -(total * weights[account] % whole));
    let left_over = total - parts.iter().sum::<i64>();
    for (account, _) in by_remainder.into_iter().zip(0..left_over) {
        parts[account] += 1;
    }
    parts
}

fn minus(side: Side, other: Side) -> Side {
    std::array::from_fn(|account| side[account] - other[account])
}

/// Cents as the API writes an amount.
pub fn decimal(cents: i64) -> String {
    let text = format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

pub fn date(day: u32) -> String {
    format!("2024-03-{day:02}")
}

pub fn is_raised_by_debits(class: &str) -> bool {
    matches!(class, "asset" | "expense")
}
