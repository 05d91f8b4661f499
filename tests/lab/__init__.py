"""The sealed lab: a network without egress, whose only host records all incoming traffic."""
