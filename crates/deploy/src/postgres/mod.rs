//! PostgreSQL as the store, for more than one machine.
//!
//! A [`Channel`] is one tier's line of revisions in a database. A publisher adds to it in one transaction, and each
//! worker [follows](Channel::follow) it with a copy on its own disk.
//!
//! ```no_run
//! use bailiwick_deploy::Options;
//! use bailiwick_deploy::postgres::{Address, Channel};
//! use bailiwick_resolve::{Resolver, Tier, Tiers};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let channel = Channel::new(Address::parse("postgres://deploy@db.internal/agents")?, Tier::Org);
//! channel.stage("/home/me/acme".into())?.publish(&Options::default())?;
//!
//! // On each worker:
//! let replica = channel.follow("/var/lib/bailiwick".into(), None)?;
//! let resolver = Resolver::new(&Tiers::discover("/srv/desk".into()).with_source(Tier::Org, replica))?;
//! # Ok(()) }
//! ```

mod address;
mod copy;
mod publish;
mod replica;
mod schema;
mod tls;

use std::fmt;

use bailiwick_resolve::Tier;
use postgres::Client;

pub use self::address::Address;
pub use self::publish::Staged;
pub use self::replica::Replica;
use crate::error::{Error, Result};

/// One tier's line of revisions in a database. It shows as its address, never with the password.
#[derive(Debug, Clone)]
pub struct Channel {
    address: Address,
    tier: Tier,
}

impl Channel {
    /// The tier that has the address's [name](Address::name), or else the name `default`.
    pub fn new(address: Address, tier: Tier) -> Self {
        Self { address, tier }
    }

    /// Which tier it is.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// The account in the same database: its `org` tier of the name `default`.
    pub fn account(&self) -> Self {
        Self::new(self.address.clone().unnamed(), Tier::Org)
    }

    fn name(&self) -> &str {
        self.address.name().unwrap_or("default")
    }

    /// The client starts a runtime of its own, which a thread that is in a host's runtime may not.
    fn session<T: Send>(&self, work: impl FnOnce(&mut Client) -> Result<T> + Send) -> Result<T> {
        let placed = |error| match error {
            Error::Database(cause) => Error::Database(format!("{}: {cause}", self.address)),
            other => other,
        };
        let ended = std::thread::scope(|scope| {
            scope.spawn(|| work(&mut self.address.connect()?).map_err(placed)).join()
        });
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} `{}` at {}", self.tier, self.name(), self.address)
    }
}

/// Turns the client's errors, whose type is not part of this crate's interface, into text.
trait Told<T> {
    fn told(self) -> Result<T>;
}

impl<T> Told<T> for Result<T, postgres::Error> {
    fn told(self) -> Result<T> {
        self.map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            Error::Database(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        })
    }
}
