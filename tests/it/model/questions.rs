//! Random questions, to which the server must give the model's answers.

use std::collections::BTreeMap;

use fastrand::Rng;
use harness::client::Book;

use super::books::{ACCOUNTS, Books, CLASSES, Move, TODAY, Transaction, date, decimal, is_raised_by_debits};
use crate::lookup::{account_id, all, asking, balance, balance_path, count, ids, lines, words};
use crate::reports::read_statement;

type Matches<'a> = &'a dyn Fn(&Transaction) -> bool;

pub async fn ask(book: &Book, books: &Books, random: &mut Rng) {
    transactions(book, books).await;
    for day in [random.u32(1..=28), TODAY] {
        trial_balances(book, books, day).await;
    }
    let first = random.u32(1..=28);
    for last in [random.u32(first..=28), TODAY] {
        turnover(book, books, first, last).await;
        financial_statements(book, books, first, last).await;
    }
    for (account, alias) in ACCOUNTS.iter().enumerate().skip(1) {
        let (available, held) = books.balance(account, TODAY);
        let position = words(&balance(book, alias).await["position"], "available onHold");
        assert_eq!(position, amounts([available, held]), "{alias}");
        let first = random.u32(1..=28);
        statement(book, books, account, first, if random.bool() { TODAY } else { random.u32(first..=28) }).await;
        search(book, books, account, random).await;
    }
}

fn amounts<const N: usize>(cents: [i64; N]) -> String {
    cents.map(decimal).join(" ")
}

async fn transactions(book: &Book, books: &Books) {
    let line = |(index, it): (usize, &Transaction)| {
        let refunded: i64 = books.refunds(index).map(Transaction::amount).sum();
        let refunded = if refunded == 0 { "-".into() } else { decimal(refunded) };
        format!("{} {} {} {refunded}", it.id, it.status, decimal(it.amount()))
    };
    let listed = lines(&all(book, "/transactions").await.into(), "id status/code amount refundedAmount");
    assert_eq!(listed, books.transactions.iter().enumerate().map(line).collect::<Vec<_>>());
}

async fn trial_balances(book: &Book, books: &Books, day: u32) {
    for (grouping, field) in [("", "accountAlias"), ("&group_by=alias_prefix", "group")] {
        let mut groups = BTreeMap::<_, [i64; 2]>::new();
        for (account, alias) in ACCOUNTS.into_iter().enumerate() {
            let (available, held) = books.balance(account, day);
            let group = if grouping.is_empty() { alias } else { alias.split(':').next().expect("a prefix") };
            if available + held != 0 {
                groups.entry(group).or_default()[usize::from(available + held > 0)] += (available + held).abs();
            }
        }
        let date = if day == TODAY { String::new() } else { format!("date={}", date(day)) };
        let report = book.get(&format!("/reports/trial-balance?{date}{grouping}")).await.expect(200);
        let mut seen = lines(&report["lines"], &format!("{field} debit credit"));
        seen.sort();
        let expected: Vec<_> = groups.into_iter().map(|(group, sides)| format!("{group} {}", amounts(sides))).collect();
        assert_eq!(seen, expected, "{date}{grouping}");
    }
}

/// Money is paid when it leaves or reaches what an account has available and on hold together.
async fn turnover(book: &Book, books: &Books, first: u32, last: u32) {
    let end = if last == TODAY { String::new() } else { format!("&end_date={}", date(last)) };
    let period = format!("start_date={}{end}", date(first));
    let mut paid = Vec::from_iter(books.moves.iter().filter(|it| it.change + it.held != 0));
    paid.retain(|it| (first..=last).contains(&it.day));

    let mut expected = Vec::new();
    for (account, alias) in ACCOUNTS.into_iter().enumerate() {
        let [opening, closing] =
            [first - 1, last].map(|day| books.balance(account, day)).map(|(own, held)| -own - held);
        let changes = paid.iter().filter(|it| it.account == account).map(|it| it.change + it.held);
        let debits = changes.clone().map(|change| -change.min(0)).sum();
        let figures = [opening, debits, changes.map(|change| change.max(0)).sum(), closing];
        expected.extend((figures != [0; 4]).then(|| format!("{alias} {}", amounts(figures))));
    }
    let report = book.get(&format!("/reports/trial-balance?{period}")).await.expect(200);
    assert_eq!(lines(&report["lines"], "accountAlias opening debits credits closing"), expected, "{period}");

    let (mut legs, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let page = book.get(&asking(&format!("/reports/journal?{period}&limit=25"), "cursor", next)).await.expect(200);
        legs.extend(lines(&page["lines"], "accountAlias debit credit"));
        cursor = page["next_cursor"].as_str().map(String::from);
    }
    paid.sort_by_key(|it| it.day);
    let leg = |it: &&Move| {
        let change = it.change + it.held;
        format!("{} {}", ACCOUNTS[it.account], amounts([-change.min(0), change.max(0)]))
    };
    assert_eq!(legs, Vec::from_iter(paid.iter().map(leg)), "{period}");
}

async fn financial_statements(book: &Book, books: &Books, first: u32, last: u32) {
    let amount = |account: usize, day| {
        let (available, held) = books.balance(account, day);
        if is_raised_by_debits(CLASSES[account]) { -available - held } else { available + held }
    };
    let end = |name| if last == TODAY { String::new() } else { format!("{name}={}", date(last)) };
    let income_statement = format!("income-statement?start_date={}&{}", date(first), end("end_date"));
    for (query, classes, before) in [
        (format!("balance-sheet?{}", end("date")), &["asset", "liability", "equity"][..], 0),
        (income_statement, &["revenue", "expense"], first - 1),
    ] {
        let mut expected = Vec::new();
        for (account, alias) in ACCOUNTS.into_iter().enumerate() {
            let (class, change) = (CLASSES[account], amount(account, last) - amount(account, before));
            expected.extend(
                (classes.contains(&class) && change != 0).then(|| format!("{alias} {class} {}", decimal(change))),
            );
        }
        let report = book.get(&format!("/reports/{query}")).await.expect(200);
        let mut seen = lines(&report["lines"], "accountAlias class total");
        seen.sort();
        assert_eq!(seen, expected, "{query}");
    }
}

async fn statement(book: &Book, books: &Books, account: usize, first: u32, last: u32) {
    let mut moves: Vec<_> = books.moves.iter().filter(|it| it.account == account).collect();
    moves.retain(|it| (first..=last).contains(&it.day));
    moves.sort_by_key(|it| it.day);
    let (opening, closing) = (books.balance(account, first - 1), books.balance(account, last));
    let running = moves.iter().scan(opening, |(balance, held), it| {
        (*balance, *held) = (*balance + it.change, *held + it.held);
        Some(amounts([it.change, *balance, *held]))
    });

    let id = account_id(book, ACCOUNTS[account]).await;
    let end = if last == TODAY { String::new() } else { format!("&end_date={}", date(last)) };
    let path = format!("/reports/statement?account_id={id}&limit=25&start_date={}{end}", date(first));
    let (ends, seen) = read_statement(book, &path).await;
    assert_eq!(ends, amounts([opening.0, closing.0, closing.1]), "{path}");
    assert_eq!(seen, running.collect::<Vec<_>>(), "{path}");

    if !moves.is_empty() && last != TODAY {
        let history = format!("{}/history", balance_path(book, ACCOUNTS[account]).await);
        let past = book.get(&asking(&history, "date", format!("{} 23:59:59", date(last)))).await.expect(200);
        let cents = |field| (words(&past, field).parse::<f64>().expect("a number") * 100.0).round();
        assert_eq!(cents("available") - cents("overdraftUsed"), closing.0 as f64, "{past}");
    }
}

async fn search(book: &Book, books: &Books, account: usize, random: &mut Rng) {
    let (id, tag, day) = (account_id(book, ACCOUNTS[account]).await, random.u32(..3), random.u32(1..=28));
    let (least, most) = (random.i64(0..2000), random.i64(2000..6000));
    let status = random.choice(["APPROVED", "PENDING", "CANCELED"]).expect("a status");
    let filters: [(String, Matches); _] = [
        (format!("account_id={id}"), &|it| it.named[account]),
        (format!("status={status}"), &|it| it.status == status),
        (format!("min_amount={}", decimal(least)), &|it| it.amount() >= least),
        (format!("max_amount={}", decimal(most)), &|it| it.amount() <= most),
        (format!("metadata.tag=t{tag}"), &|it| it.tag == tag),
        (format!("start_date={}&end_date=2200-01-01", date(day)), &|it| it.day >= day),
    ];
    for _ in 0..3 {
        let chosen: Vec<_> = filters.iter().filter(|_| random.u32(..5) < 2).collect();
        let path = format!("/transactions?{}", chosen.iter().map(|(query, _)| &**query).collect::<Vec<_>>().join("&"));
        let found = books.transactions.iter().filter(|it| chosen.iter().all(|(_, matches)| matches(it)));
        let expected: Vec<_> = found.map(|it| it.id.clone()).collect();
        assert_eq!(ids(book, &path).await, expected, "{path}");
        assert_eq!(count(book, &path).await, expected.len(), "{path}");
    }
}
