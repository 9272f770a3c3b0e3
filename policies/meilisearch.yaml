# One Meilisearch index for all tenants, `products`, with its key in `upstream.headers`. Tested against version 1.5.1.
# Test it with: rowfence policy test policies/meilisearch.yaml policies/meilisearch.cases.yaml
#
# A stream is a document's `org`: one string, filterable and displayed. The primary key is `id`. A caller who selects
# fields must select `org` too.
#
# What it cannot fence:
# - The index has one dictionary, so other tenants' words can sway how a query is split and how long it takes.
# - A write waits in a queue, so by the time it runs its id may have gone to another tenant. Never reuse ids.
# - `taskUid` counts every tenant's writes, and an error can list the index's attributes.
#
# Left out, and so denied: new documents (a look-up cannot tell a free id from a foreign one, and Meilisearch would
# overwrite that, so add them from your own backend); multi-search and GET searches, whose filters are out of reach;
# delete-batch; and tasks, stats, settings, keys and other indexes.
version: 1
classes: [products]

# `each` reads the owner instead. Watched, a highlighted "<em>alpha</em>" in `_formatted` would be a foreign name.
watch: []

# Meilisearch's filters ignore letter case and accents, so "Alpha" would select alpha's documents.
slice: { pattern: "^[a-z][a-z0-9_-]*$" }

tools:
  search:
    classes: [products]
    routes: ["POST /indexes/products/search"]
    # The elements of a list are parsed one by one and joined by AND, so the caller's cannot undo ours.
    inject: &own { argument: filter, with: ["{caller}", "org IN {names}"] }
    accepts:
      - q
      - offset
      - limit
      - page
      - hitsPerPage
      - sort
      - facets
      - matchingStrategy
      - attributesToSearchOn
      - attributesToRetrieve
      - attributesToHighlight
      - highlightPreTag
      - highlightPostTag
      - attributesToCrop
      - cropLength
      - cropMarker
      - showMatchesPosition
    each: { row: /hits/*, at: /org }
  facet_search:
    classes: [products]
    routes: ["POST /indexes/products/facet-search"]
    inject: *own
    accepts: [facetName, facetQuery, q, matchingStrategy]
  document_list:
    classes: [products]
    routes: ["POST /indexes/products/documents/fetch"]
    inject: *own
    accepts: [offset, limit, fields]
    each: { row: /results/*, at: /org }
  document_get:
    classes: [products]
    routes: ["GET /indexes/products/documents/:id"]
    accepts: [fields]
    each: { row: "", at: /org }
  # PUT merges fields into a document. List yours here, but never `org`.
  document_change:
    classes: [products]
    needs: write
    routes: ["PUT /indexes/products/documents", "DELETE /indexes/products/documents/:id"]
    owner: { get: "/indexes/products/documents/{id}", at: /org }
    accepts: [title, kind, price]
  # With no filter of the caller's, this deletes all of the caller's documents.
  document_delete_matching:
    classes: [products]
    needs: admin
    routes: ["POST /indexes/products/documents/delete"]
    inject: *own
    accepts: []
