//! Seeded random payments, held against a naive model: each answer, and then the balances, reports and searches.

mod books;
mod questions;

use std::collections::BTreeSet;

use fastrand::Rng;
use harness::client::{Book, Reply, Request, until};
use harness::server::{Installation, Shape};
use serde_json::{Value, json};

pub use self::books::decimal;
use self::books::{
    ACCOUNTS, BORROWER, Books, CLASSES, Refusal, Side, TODAY, Transaction, apportion, date, is_raised_by_debits,
};
use crate::bank::{stored, with};
use crate::expiry::in_seconds;
use crate::export::{export, import};
use crate::lookup::{balance, id, ids, lend};

on_shapes!([Embedded, Async]: the_server_agrees_with_a_naive_model);

const STEPS_IN_A_ROUND: usize = 70;

async fn the_server_agrees_with_a_naive_model(shape: Shape) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let seed = setting("MODEL_SEED", shape as u64);
    println!("MODEL_SEED={seed}");
    let installation = Installation::new(shape).await;
    let mut server = installation.start().await;
    let mut play = Play::open(Book::open(&server).await, seed).await;
    for round in 0..setting("MODEL_ROUNDS", 3) {
        for _ in 0..STEPS_IN_A_ROUND {
            play.step().await;
        }
        match round % 3 {
            0 => server.restart().await,
            1 => play.let_a_hold_expire().await,
            _ => {}
        }
        play.fund(1).await;
        questions::ask(&play.book, &play.books, &mut play.random).await;
        play.close_a_day_or_more().await;
    }
    installation.verify().await;
    assert!(play.refusals.len() >= 7, "the steps met only these refusals: {:?}", play.refusals);

    let copy = Installation::embedded();
    import(&copy, &export(&installation, &play.book).await).await.success();
    let server = copy.start().await;
    questions::ask(&play.book.on(&server), &play.books, &mut play.random).await;
}

struct Play {
    book: Book,
    books: Books,
    random: Rng,
    refusals: BTreeSet<String>,
}

impl Play {
    async fn open(book: Book, seed: u64) -> Self {
        book.delete(&format!("/assets/{}", ids(&book, "/assets").await[0])).await.expect(204);
        book.post("/assets", json!({"name": "US dollar", "type": "currency", "code": "USD", "scale": 2}))
            .await
            .created();
        // Its midnights are on the day before in UTC, which shows any place that forgets the zone.
        book.patch("/settings", json!({"timezone": "Asia/Tokyo"})).await.expect(200);
        let mut play = Self { book, books: Books::default(), random: Rng::with_seed(seed), refusals: BTreeSet::new() };
        for (account, alias) in ACCOUNTS.iter().enumerate().skip(1) {
            let class = CLASSES[account];
            let kind = json!({"name": class, "keyValue": class, "class": class, "contra": is_raised_by_debits(class)});
            play.book.post("/account-types", kind).await.created();
            play.book.post("/accounts", json!({"assetCode": "USD", "type": class, "alias": alias})).await.created();
            play.fund(account).await;
        }
        lend(&play.book, ACCOUNTS[BORROWER.0], Some(&decimal(BORROWER.1))).await.await.expect(200);
        play
    }

    async fn step(&mut self) {
        let mut next = self.books.clone();
        let amount = self.random.bool().then(|| self.random.i64(1..3000));
        let part = json!({"amount": amount.map(decimal)});
        let (path, body, refusal) = match self.random.u32(..10) {
            0 => return self.batch().await,
            1 | 2 => {
                let hold = self.pick("PENDING");
                let (action, body, captured) = match self.random.u32(..4) {
                    0 => ("cancel", json!({}), 0),
                    _ => ("commit", part, amount.unwrap_or(next.transactions[hold].amount())),
                };
                (format!("{}/{action}", next.transactions[hold].id), body, next.settle(hold, captured))
            }
            3 | 4 => {
                let paid = self.pick("APPROVED");
                (format!("{}/revert", next.transactions[paid].id), part, next.refund(paid, amount))
            }
            _ => {
                let (mut body, mut refusal) = self.payment(&mut next);
                refusal.extend(self.expect_a_version(&mut body).await);
                ("json".into(), body, refusal)
            }
        };
        let is_dry = self.random.u32(..8) == 0;
        let request = self.post(&path, with(&body, json!({"dryRun": is_dry})));
        let reply = request.clone().await;
        if self.agree(&reply, reply.code(), &refusal) && !is_dry {
            self.accept(next, [&reply.clone().expect(201)]);
            if self.random.u32(..5) == 0 {
                assert_eq!(request.await.expect(201), reply.body, "a replay is the first answer");
            }
        }
    }

    async fn batch(&mut self) {
        let (is_atomic, mut next) = (self.random.bool(), self.books.clone());
        let (mut items, mut refusals) = (Vec::new(), Vec::new());
        for _ in 0..self.random.u32(1..5) {
            let mut attempt = next.clone();
            let (body, refusal) = self.payment(&mut attempt);
            if refusal.is_empty() {
                next = attempt;
            }
            items.push(body);
            refusals.push(refusal);
        }
        let reply = self.post("batch", json!({"atomic": is_atomic, "transactions": items})).await;
        if let Some(position) = refusals.iter().position(|it| is_atomic && !it.is_empty()) {
            self.agree(&reply, reply.code(), &refusals[position]);
            return assert_eq!(reply.body["position"], position, "{reply}");
        }
        let mut posted = Vec::new();
        for (position, refusal) in refusals.iter().enumerate() {
            let result = &reply.body["results"][position];
            if self.agree(&reply, result["error"]["code"].as_str().unwrap_or_default(), refusal) {
                posted.push(&result["transaction"]);
            }
        }
        self.accept(next, posted);
    }

    /// A payment or hold among up to four accounts, perhaps backdated or with a floor. It is applied to `books`.
    fn payment(&mut self, books: &mut Books) -> (Value, Refusal) {
        let random = &mut self.random;
        let mut accounts: Vec<_> = (0..ACCOUNTS.len()).collect();
        random.shuffle(&mut accounts);
        let [from, to] = [&accounts[..2], &accounts[2..4]].map(|pair| {
            let (mut shares, first) = (Side::default(), if random.bool() { 100 } else { random.i64(1..100) });
            (shares[pair[0]], shares[pair[1]]) = (first, 100 - first);
            shares
        });
        let (status, day) = match random.u32(..4) {
            0 => ("PENDING", TODAY),
            1 => ("APPROVED", random.u32(1..=28)),
            _ => ("APPROVED", TODAY),
        };
        let (mut body, transaction) = order(random.i64(100..6000), from, to, status, day, random.u32(..3));
        let mut refusal = books.post(transaction);

        let payer = from.iter().position(|share| *share > 0).expect("a payer");
        if payer > 0 && random.u32(..5) == 0 {
            let floor = random.i64(-2000..6000);
            body["send"]["source"]["from"][0]["conditions"] = json!({"floor": decimal(floor)});
            refusal.extend((books.balance(payer, TODAY).0 < floor).then_some("P011"));
        }
        (body, refusal)
    }

    async fn expect_a_version(&mut self, body: &mut Value) -> Option<&'static str> {
        let leg = &mut body["send"]["source"]["from"][0];
        let payer = ACCOUNTS.iter().position(|alias| leg["accountAlias"] == *alias).expect("an account");
        if payer == 0 || self.random.u32(..6) > 0 {
            return None;
        }
        let (version, error) = (balance(&self.book, ACCOUNTS[payer]).await["version"].as_u64(), self.random.u64(..2));
        leg["conditions"]["version"] = json!(version.expect("a version") + error);
        (error > 0).then_some("P011")
    }

    /// It ends when the funding is recorded, and so when lists have caught up with all before it.
    async fn fund(&mut self, account: usize) {
        let id = self.surely(order(8000, only(0), only(account), "APPROVED", TODAY, 0), json!({})).await;
        stored(&self.book, &id).await;
    }

    async fn let_a_hold_expire(&mut self) {
        self.fund(2).await;
        let expiry = json!({"expiresAt": in_seconds(2)});
        let id = self.surely(order(500, only(2), only(3), "PENDING", TODAY, 0), expiry).await;
        until("the hold expires", async || stored(&self.book, &id).await["status"]["code"] == "CANCELED").await;
        self.books.settle(self.books.transactions.len() - 1, 0);
    }

    async fn close_a_day_or_more(&mut self) {
        let day = self.books.closed_through + self.random.u32(1..=5);
        if day < 28 {
            self.book.post("/periods", json!({"closedThrough": date(day)})).await.created();
            self.books.closed_through = day;
        }
    }

    async fn surely(&mut self, (body, transaction): (Value, Transaction), fields: Value) -> String {
        let id = self.post("json", with(&body, fields)).await.created();
        assert_eq!(self.books.post(Transaction { id: id.clone(), ..transaction }), Refusal::new());
        id
    }

    /// Mostly one of the latest transactions with this status, and now and then any.
    fn pick(&mut self, status: &str) -> usize {
        let any = self.random.usize(..self.books.transactions.len());
        let fitting = self.books.transactions.iter().enumerate().rev().filter(|(_, it)| it.status == status);
        fitting.map(|(index, _)| index).take(4).nth(self.random.usize(..5)).unwrap_or(any)
    }

    fn post(&mut self, path: &str, body: Value) -> Request {
        self.book.post(&format!("/transactions/{path}"), body).key(self.random.u64(..))
    }

    /// Asserts that the server refused if and as the model did, and tells whether both accepted.
    fn agree(&mut self, reply: &Reply, code: &str, refusal: &Refusal) -> bool {
        assert!(refusal.contains(&code) || (refusal.is_empty() && code.is_empty()), "expected {refusal:?}: {reply}");
        self.refusals.extend((!code.is_empty()).then(|| code.into()));
        refusal.is_empty()
    }

    /// Takes on the next state, whose new transactions get the ids of the server's answers.
    fn accept<'a>(&mut self, mut next: Books, answers: impl IntoIterator<Item = &'a Value>) {
        for (transaction, answer) in next.transactions[self.books.transactions.len()..].iter_mut().zip(answers) {
            transaction.id = id(answer);
        }
        self.books = next;
    }
}

fn only(account: usize) -> Side {
    std::array::from_fn(|other| if other == account { 100 } else { 0 })
}

/// A transaction whose sides are given in percent, as the API and as the model take it.
fn order(amount: i64, from: Side, to: Side, status: &'static str, day: u32, tag: u32) -> (Value, Transaction) {
    let legs = |shares: Side| -> Value {
        let named = ACCOUNTS.into_iter().zip(shares).filter(|(_, share)| *share > 0);
        named.map(|(alias, share)| json!({"accountAlias": alias, "share": {"percentage": share}})).collect()
    };
    let body = json!({
        "pending": status == "PENDING",
        "transactionDate": (day != TODAY).then(|| date(day)),
        "metadata": {"tag": format!("t{tag}")},
        "send": {"asset": "USD", "value": decimal(amount),
            "source": {"from": legs(from)}, "distribute": {"to": legs(to)}},
    });
    let [from, to] = [from, to].map(|shares| apportion(amount, shares));
    (body, Transaction::new(from, to, status, day, tag))
}
