//! Tests that read whole files as a small table of payments.

use clap::Parser;
use proptest::prelude::*;

use super::column::{looks_like_alias, looks_like_amount};
use super::*;

const COLUMNS: &[Column] = &[
    Column::required(&["from"], 100, looks_like_alias),
    Column::required(&["to"], 100, looks_like_alias).hinted_by(&["payee"]),
    Column::required(&["amount"], 100, looks_like_amount),
    Column::optional(&["date"], 100),
    Column::optional(&["note"], 100),
];

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: SheetOptions,
}

/// Each row as `from|to|amount|date|note`, or all the faults.
fn read(flags: &[&str], file: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let Flags { options } = Flags::parse_from(["import"].iter().chain(flags));
    let sheet = Sheet::new(file.as_ref(), COLUMNS, &options).map_err(|faults| faults.join("\n"))?;
    let cells = |start: RecordStart| {
        let row = sheet.row(start).map_err(|fault| format!("line {}: {fault}", start.line))?;
        Ok(Vec::from_iter(COLUMNS.iter().map(|column| row.text(column.name()))).join("|"))
    };
    sheet.starts().into_iter().map(cells).collect()
}

#[test]
fn layouts_with_one_meaning_are_read() {
    for (flags, file) in [
        (&[][..], "from,to,amount,\na,b,5\n"),
        (&[], "from,to,amount\na,b,5,\n"),
        (&[], "from,to,amount,,\na,b,5,\n"),
        (&[], "from,to,amount,note\na,b,5,,\n"),
        (&[], "from,unknown,to,,amount,Amount\na, ,b,,5,\n"),
        (&[], "Payments\nExported:,2025-03-14\n,,\nfrom,to,amount\na,b,5"),
        (&[], "from, to, amount\n\"a\", \"b\" , =\"5\"\n"),
        (&["--ignore", "posting-date"], "\"Posting\nDate\",from,to,amount\n1,a,b,5\n"),
        (&["--ignore", "Amount %"], "from,to,Amount %,Amount\na,b,1,5\n"),
        (&["--ignore", "column3"], "from,to,amount,amount\na,b,1,5\n"),
        (&["--ignore", "column 4"], "from;to;amount\na;b;5;x\n"),
        (&["--ignore", "to", "--map", "Payee=to"], "from,to,Payee,amount\na,x,b,5\n"),
        (&["--map", "to=from", "--map", "from=to"], "to,from,amount\na,b,5\n"),
        (&["--set", "to=b"], "from,to,amount\na,,5\n"),
    ] {
        assert_eq!(read(flags, file), Ok(vec!["a|b|5||".into()]), "{flags:?} {file:?}");
    }
    assert_eq!(read(&[], "from,to,amount\na,b,5,\na,c,6\n"), Ok(vec!["a|b|5||".into(), "a|c|6||".into()]));
    assert_eq!(read(&[], "from,to,amount,note\n'@a,b,5,'tis,\n"), Ok(vec!["@a|b|5||'tis".into()]));
}

#[test]
fn a_quoted_cell_may_have_several_lines_in_any_column() {
    let note = "Rua Augusta, 12, apt 3\nSão Paulo, SP, Brasil, by hand\nThanks";
    for file in [
        format!("note,from,to,amount\n\"{note}\",a,b,5\n"),
        format!("from,to,note,amount\na,b,\"{note}\",5\n"),
        format!("from,to,amount,note\na,b,5,\"{note}\"\n"),
    ] {
        assert_eq!(read(&[], &file), Ok(vec![format!("a|b|5||{note}")]), "{file}");
    }
}

#[test]
fn nothing_is_passed_over() {
    for (flags, file, words) in [
        (
            &[][..],
            "from,to,amount,Value Date\na,b,5,\na,b,5,x\n",
            "\"x\" on line 3. If it is `date`, say --map 'Value Date=date'",
        ),
        (&[], "from,to,amount,Status\na,b,5,x\n", "--map 'Status=metadata.status'"),
        (&[], "from,Payee,amount\na,b,5\n", "--map 'Payee=to'"),
        (&[], "Payments\nPayer;Payee;;Value\na;b;x;5\n", "--map 'Payee=to'"),
        (&[], "\"\"\n", "The file is empty"),
        (&[], "from,to,Ammount\na,b,5\n", "--map 'Ammount=amount'"),
        (&[], "from,,to,amount\na,x,b,5\n", "column 2, which has no title, is not known"),
        (&[], "from,to,amount\na,b,5,50\n", "--ignore 'column4'"),
        (&[], "from,to,amount,amount\na,b,5,6\n", "`amount` is given twice"),
        (&[], "from,to,amount,note\na,b,12,50,\n", "line 2: 12,50 could be one amount"),
        (&[], "from,to,amount,note\na,b,5,\na,b,12,50,\n", "line 3: the header has 4 cells, and this line 5"),
        (&[], "from,to,amount,note\na,b,5\n", "line 2: the header has 4 cells, and this line 3"),
        (&[], "a,b,5\nfrom,to,amount\nx,y,6\n", "line 1: it looks like data, but the header is below"),
        (&["--map", "column1=from", "--map", "column2=to", "--map", "column3=amount"], "a,b,5\na,c,6\n", "no header"),
        (&[], "from,to,amount,\"note\na,b,5,3\"\na,b,6,\n", "line 1: a quote is not closed"),
        (&[], "from,to,\"amount\na,b,5\n", "line 1: a quote is not closed"),
        (&[], "from,to,amount,note\na,b,5,\"Open\na, c, 6, Pipe 3\"\n", "line 2: a quote is not closed"),
        (&[], "from,to,amount,note\na,b,5,\"Open\na,c,n/a,Pipe 3\"\n", "line 2: a quote is not closed"),
        (&["--ignore", "Statis"], "from,to,amount,Status\na,b,5,x\n", "Did you mean \"Status\"?"),
        (&["--ignore", "to"], "from,to,amount\na,b,5\n", "No header names the column `to`"),
        (&["--map", "x=date"], "from,to,amount\na,b,5\n", "the file has no such column"),
        (&["--map", "x=datte"], "from,to,amount,x\na,b,5,1\n", "Did you mean `date`?"),
        (&["--map", "x=date", "--ignore", "x"], "from,to,amount,x\na,b,5,1\n", "named by two flags"),
        (&["--map", "x=amount"], "from,to,amount,x\na,b,5,1\n", "`amount` is given twice"),
        (&["--set", "amount=6"], "from,to,amount\na,b,5\n", "`amount` is given twice"),
        (&["--set", "status=paid"], "from,to,amount\na,b,5\n", "--set names `status`"),
    ] {
        let outcome = read(flags, file);
        assert!(outcome.as_ref().is_err_and(|faults| faults.contains(words)), "{flags:?} {file:?}: {outcome:?}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn stray_quotes_never_merge_or_shift_rows(
        notes in prop::collection::vec("[x\" ]{0,4}", 1..5),
        position in 0..4usize,
    ) {
        let line = |mut cells: Vec<String>, note: &str| {
            cells.insert(position, note.into());
            cells.join(",") + "\n"
        };
        let payment = |number: usize| vec![format!("a{number}"), format!("b{number}"), number.to_string()];
        let mut file = line(["from", "to", "amount"].map(String::from).into(), "note");
        for (number, note) in notes.iter().enumerate() {
            file += &line(payment(number), note);
        }
        if let Ok(rows) = read(&[], &file) {
            prop_assert_eq!(rows.len(), notes.len());
            for (number, row) in rows.iter().enumerate() {
                let start = payment(number).join("|") + "|";
                prop_assert!(row.starts_with(&start));
            }
        }
    }

    #[test]
    fn any_file_is_read_or_refused_with_a_reason(
        header in "(from,to,amount(,note|,)?\r?\n)?",
        text in "[a5é,;\t|\"' \r\n]{0,40}|(?s:.{0,40})",
        bytes in prop::collection::vec(any::<u8>(), 0..2),
    ) {
        let file = [header.as_bytes(), text.as_bytes(), &bytes].concat();
        prop_assert!(read(&[], file).err().is_none_or(|faults| faults.ends_with('.')));
    }
}
