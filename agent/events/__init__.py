"""Events, from their JSON form to the places that they are sent."""
