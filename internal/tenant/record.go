package tenant

// Group is a set of tenants that one role on the store looks after. Zero is none.
type Group struct {
	Instance string `json:"instance"` // that made the group; a tenant keeps it when it is taken over
	Number   int    `json:"number"`   // from 1
}
