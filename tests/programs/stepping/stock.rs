// Strings, vectors, enums, closures and a trait object, and then an abort.
use std::collections::BTreeMap;

enum Change {
    Add { name: String, count: u32 },
    Take(String, u32),
}

trait Report {
    fn line(&self, name: &str, count: u32) -> String;
}

struct Plain;

impl Report for Plain {
    fn line(&self, name: &str, count: u32) -> String {
        format!("{}: {}", name, count)
    }
}

#[inline(never)]
fn apply(stock: &mut BTreeMap<String, u32>, change: Change) -> Option<u32> {
    match change {
        Change::Add { name, count } => {
            let held = stock.entry(name).or_insert(0);
            *held += count;
            Some(*held)
        }
        Change::Take(name, count) => {
            let held = stock.get_mut(&name)?;
            *held = held.checked_sub(count)?;
            Some(*held)
        }
    }
}

fn main() {
    let mut stock = BTreeMap::new();
    let mut results = Vec::new();
    let title = String::from("stock");
    for (index, name) in ["bolt", "nut", "bolt", "pin"].iter().enumerate() {
        let (name, count) = (name.to_string(), 3 * index as u32 + 1);
        let change = if index < 2 { Change::Add { name, count } } else { Change::Take(name, 1) };
        results.push(apply(&mut stock, change));
    }
    let report: Box<dyn Report> = Box::new(Plain); /* applied */
    let lines: Vec<_> = stock.iter().map(|(name, count)| report.line(name, *count)).collect();
    drop((title, results, lines));
    std::process::abort();
}
