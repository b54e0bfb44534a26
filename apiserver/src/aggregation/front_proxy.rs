//! The certificate that makes an aggregated server believe this one about who is asking.
//!
//! Its authority signs nothing else and its key is thrown away, so no user's certificate can pass for it.

use coracle_component::pki::Authority;
use serde::{Deserialize, Serialize};

use crate::error::{ApiError, Result};
use crate::store::{Key, Store};

pub const NAME: &str = "front-proxy-client";
/// In the store, so that all apiservers have the same. No resource has this name, so the API does not show it.
pub const KEY: &str = "frontproxies//own";

#[derive(Serialize, Deserialize)]
pub struct FrontProxy {
    /// In PEM.
    pub authority: String,
    /// The certificate and its key, in PEM.
    pub credential: String,
}

impl FrontProxy {
    pub fn find(store: &Store) -> Option<Self> {
        serde_json::from_slice(store.get(&KEY.into())?.json()).ok()
    }

    pub async fn find_or_make(store: &Store) -> Result<Self> {
        if let Some(kept) = Self::find(store) {
            return Ok(kept);
        }
        let authority = Authority::generate().map_err(ApiError::internal)?;
        let own = authority.issue_client(NAME, None).map_err(ApiError::internal)?;
        let new = Self { authority: authority.pem().certificate.clone(), credential: own.certificate + &own.key };
        let created = store.note(Key::from(KEY), None, &new, None).await;
        // Another apiserver may have been quicker.
        Self::find(store).ok_or_else(|| created.err().map_or_else(ApiError::no_such_path, Into::into))
    }
}
